// A process's side of watching, pausing and cancelling: what all of its jobs share.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "platform/interrupts.h"
#include "platform/shared_file.h"
#include "run_folder/board.h"
#include "run_folder/ledger.h"
#include "run_folder/settings.h"
#include "run_folder/trace.h"

namespace longhaul::runtime {

// What the program's next synchronising call returns after a cancel: CUDA_ERROR_TIMEOUT, which CUDA does not
// treat as fatal.
constexpr int kCancelledError = 909;

// A notice that stays on the board for as long as this lives. A kernel that finds no room is not shown, but
// obeys requests all the same.
class Listing {
 public:
  explicit Listing(Board& board) : board_(board), slot_(board.claim()) {}
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;
  virtual ~Listing() {
    if (slot_) board_.release(*slot_);
  }

  void post() {
    if (slot_) board_.post(*slot_, notice);
  }

  Notice notice;

 private:
  Board& board_;
  std::optional<std::size_t> slot_;
};

// Any thread may use it.
class Supervision {
 public:
  // Without a run's folder, the boards are in private memory.
  Supervision(const Settings& settings, Clock clock);

  // Whether a job may be kept from launching its first slice.
  bool holds_launches() const { return duty_ < 1 || run_->paused.load(std::memory_order_relaxed); }

  // Shows a kernel that is not sliced and is taking long. Drop the result when it ends.
  std::unique_ptr<Listing> list_unsliced(const Tally& tally, TimePoint since);

  RunBoard& run() const { return *run_; }
  Board& board() const { return *board_; }
  bool relays_interrupts() const { return relays_interrupts_; }
  platform::Interrupts& interrupts() { return interrupts_; }
  TraceWriter* trace() { return trace_ ? &*trace_ : nullptr; }
  std::optional<Duration> timeout() const { return timeout_; }
  TimePoint now() const { return clock_(); }

  // For --duty. Slices that ran side by side count once, and all jobs rest together.
  void count_work(TimePoint start, TimePoint end);
  TimePoint rest_until() const { return rest_until_.load(std::memory_order_relaxed); }

 private:
  Result<void> join_run(const std::string& folder);

  Clock clock_;
  std::optional<Duration> timeout_;
  double duty_;
  bool relays_interrupts_;

  std::optional<platform::SharedFile> run_file_;
  std::optional<platform::SharedFile> board_file_;
  RunBoard own_run_;
  std::unique_ptr<Board> own_board_ = std::make_unique<Board>();
  RunBoard* run_ = &own_run_;
  Board* board_ = own_board_.get();
  std::optional<TraceWriter> trace_;
  platform::Interrupts interrupts_;

  std::mutex duty_mutex_;
  TimePoint worked_until_;
  std::atomic<TimePoint> rest_until_;
};

}  // namespace longhaul::runtime
