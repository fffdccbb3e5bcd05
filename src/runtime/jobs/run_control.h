// Connects this process to the run folder, through which `longhaul status`, `pause` and `cancel` watch and
// control its jobs. It also holds the limits that all the jobs share: --duty and --timeout.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "base/clock.h"
#include "platform/shared_file.h"
#include "run_folder/own_page.h"
#include "run_folder/run_stats.h"
#include "run_folder/settings.h"
#include "run_folder/status_page.h"
#include "run_folder/trace.h"
#include "runtime/jobs/interrupt_policy.h"

namespace longhaul::runtime {

// After a cancel, the program's next synchronising call returns this. It is CUDA_ERROR_TIMEOUT, which CUDA
// does not treat as fatal.
constexpr int kCancelledError = 909;

// Keeps one launch's status on the status page for as long as this object lives. If the page is full the
// launch is not shown, but it can still be paused and cancelled.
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
  // If there is no run folder, the pages are kept in private memory.
  RunControl(const run_folder::Settings& settings, Clock clock);

  // Returns whether a pause or --duty may keep a new job from launching its first slice.
  bool holds_launches() const { return duty_ < 1 || run_->paused.load(std::memory_order_relaxed); }

  // Lists an unsliced launch that is taking long. Destroy the result when the launch ends.
  std::unique_ptr<Listing> list_unsliced(const run_folder::KernelStats& stats, TimePoint since);

  run_folder::RunPage& run() const { return *run_; }
  run_folder::StatusPage& page() const { return *page_; }
  bool relays_interrupts() const { return relays_interrupts_; }
  InterruptPolicy& interrupts() { return interrupts_; }
  run_folder::TraceWriter* trace() { return trace_ ? &*trace_ : nullptr; }
  std::optional<Duration> timeout() const { return timeout_; }
  TimePoint now() const { return clock_(); }

  // These two implement --duty. Slices that ran at the same time count once, and all jobs rest together.
  void count_work(TimePoint start, TimePoint end);
  TimePoint rest_until() const { return rest_until_.load(std::memory_order_relaxed); }

 private:
  Result<void> share_page(const std::string& folder);

  Clock clock_;
  std::optional<Duration> timeout_;
  double duty_;
  bool relays_interrupts_;

  std::optional<platform::SharedFile> page_file_;
  run_folder::RunPage own_run_;
  std::unique_ptr<run_folder::StatusPage> own_page_ = std::make_unique<run_folder::StatusPage>();
  run_folder::RunPage* run_ = &own_run_;
  run_folder::StatusPage* page_ = own_page_.get();
  std::optional<run_folder::TraceWriter> trace_;
  InterruptPolicy interrupts_;

  std::mutex duty_mutex_;
  TimePoint worked_until_;
  std::atomic<TimePoint> rest_until_;
};

}  // namespace longhaul::runtime
