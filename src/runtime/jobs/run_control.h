// A process's side of watching, pausing and cancelling: what all of its jobs share.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "base/clock.h"
#include "platform/interrupts.h"
#include "platform/shared_file.h"
#include "run_folder/run_stats.h"
#include "run_folder/settings.h"
#include "run_folder/status_page.h"
#include "run_folder/trace.h"

namespace longhaul::runtime {

// What the program's next synchronising call returns after a cancel: CUDA_ERROR_TIMEOUT, which CUDA does not
// treat as fatal.
constexpr int kCancelledError = 909;

// Keeps a status on the status page for as long as it lives. A kernel that finds no room is not shown, but
// obeys requests all the same.
class Listing {
 public:
  explicit Listing(run_folder::StatusPage& page) : page_(page), slot_(page.claim()) {}
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;
  virtual ~Listing() {
    if (slot_) page_.release(*slot_);
  }

  void post() {
    if (slot_) page_.post(*slot_, status);
  }

  run_folder::JobStatus status;

 private:
  run_folder::StatusPage& page_;
  std::optional<std::size_t> slot_;
};

// Any thread may use it.
class RunControl {
 public:
  // Without a run's folder, the status pages are in private memory.
  RunControl(const run_folder::Settings& settings, Clock clock);

  // Whether a job may be kept from launching its first slice.
  bool holds_launches() const { return duty_ < 1 || run_->paused.load(std::memory_order_relaxed); }

  // Shows a kernel that is not sliced and is taking long. Drop the result when it ends.
  std::unique_ptr<Listing> list_unsliced(const run_folder::KernelStats& stats, TimePoint since);

  run_folder::RunPage& run() const { return *run_; }
  run_folder::StatusPage& page() const { return *page_; }
  bool relays_interrupts() const { return relays_interrupts_; }
  platform::Interrupts& interrupts() { return interrupts_; }
  run_folder::TraceWriter* trace() { return trace_ ? &*trace_ : nullptr; }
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
  std::optional<platform::SharedFile> page_file_;
  run_folder::RunPage own_run_;
  std::unique_ptr<run_folder::StatusPage> own_page_ = std::make_unique<run_folder::StatusPage>();
  run_folder::RunPage* run_ = &own_run_;
  run_folder::StatusPage* page_ = own_page_.get();
  std::optional<run_folder::TraceWriter> trace_;
  platform::Interrupts interrupts_;

  std::mutex duty_mutex_;
  TimePoint worked_until_;
  std::atomic<TimePoint> rest_until_;
};

}  // namespace longhaul::runtime
