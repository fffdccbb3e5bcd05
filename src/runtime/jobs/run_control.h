// Connects this process to the run folder, through which `longhaul status`, `pause` and `cancel` watch and
// control its launches. It also holds the limits that they all share: --duty, --timeout and a deadline.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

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

// Says what has cancelled a job, or refused a launch. The last two are the program's own requests.
enum class Canceller : std::uint8_t { Command, Interrupt, Timeout, TimeLimit, Deadline, Program };

// Returns the canceller in words for a message, or nothing if it is the program. That needs no message, and
// does not fail the run.
std::optional<std::string_view> outside_canceller(Canceller who);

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
  bool holds_launches() const { return duty() < 1 || is_paused(); }
  // Returns false if a launch may surely go ahead at once. It then has taken only relaxed loads.
  bool has_requests() const {
    return holds_launches() ||
           run_->stop.load(std::memory_order_relaxed) != run_folder::RunPage::Stop::None ||
           page_->refuses_next_launch.load(std::memory_order_relaxed) ||
           deadline_.load(std::memory_order_relaxed) != TimePoint::max();
  }
  bool is_paused() const { return run_->paused.load(std::memory_order_relaxed) && stays_paused(); }

  // Returns what cancels work that began when StatusPage::cancel_requests was `requests`, if anything does.
  // It leaves out interrupts and --timeout.
  std::optional<Canceller> canceller(std::uint32_t requests) const;
  // Returns who made the latest request on the status page.
  Canceller requester() const;
  // Call the first for each job that is cancelled, and the second for each launch that is refused.
  void count_cancel(Canceller who);
  void count_refusal(Canceller who);
  Canceller last_canceller() const { return last_canceller_; }

  // These three are the program's own requests. After the deadline, all its launches are cancelled. A cancel
  // with which it answers an interrupt counts as that interrupt's.
  void cancel(bool for_interrupt);
  void set_deadline(TimePoint deadline) { deadline_ = deadline; }
  void set_duty(double duty);

  // The background thread calls this at regular times, with whether a kernel is on the GPU.
  void sample_business(TimePoint now, bool is_busy);

  // Lists an unsliced launch that is taking long. Destroy the result when the launch ends.
  std::unique_ptr<Listing> list_unsliced(const run_folder::KernelStats& stats, TimePoint since);

  run_folder::RunPage& run() const { return *run_; }
  run_folder::StatusPage& page() const { return *page_; }
  bool relays_interrupts() const { return relays_interrupts_; }
  InterruptPolicy& interrupts() { return interrupts_; }
  run_folder::TraceWriter* trace() { return trace_ ? &*trace_ : nullptr; }
  std::optional<Duration> timeout() const { return timeout_; }
  TimePoint now() const { return clock_(); }

  // These implement --duty. Slices that ran at the same time count once, and all launches rest together.
  double duty() const { return duty_.load(std::memory_order_relaxed); }
  void count_work(TimePoint start, TimePoint end);
  // This is for a launch that is not a job, of which only the length is known. It counts in full.
  void count_launch_time(TimePoint launched, Duration time);
  // A job rests until the first time, which only slices move, so that other launches cannot starve it. Those
  // rest until the second, which covers all the work that has been counted.
  TimePoint rest_until() const { return rest_until_.load(std::memory_order_relaxed); }
  TimePoint owed_until() const { return owed_until_.load(std::memory_order_relaxed); }

 private:
  Result<void> share_page(const std::string& folder);
  bool stays_paused() const;

  std::string folder_;
  Clock clock_;
  std::optional<Duration> timeout_;
  std::atomic<double> duty_;
  bool relays_interrupts_;

  std::optional<platform::SharedFile> page_file_;
  run_folder::RunPage own_run_;
  std::unique_ptr<run_folder::StatusPage> own_page_ = std::make_unique<run_folder::StatusPage>();
  run_folder::RunPage* run_ = &own_run_;
  run_folder::StatusPage* page_ = own_page_.get();
  std::optional<run_folder::TraceWriter> trace_;
  InterruptPolicy interrupts_;

  std::atomic<TimePoint> deadline_ = TimePoint::max();
  std::atomic<std::uint32_t> own_request_ = 0;  // The program's cancel() left this in `cancel_requests`.
  std::atomic<std::uint32_t> interrupt_request_ = 0;  // The last one that was for an interrupt left this.
  std::atomic<Canceller> last_canceller_ = Canceller::Command;
  std::atomic<TimePoint> first_refusal_ = TimePoint::max();  // Only those of a stopped run count.
  mutable std::atomic<TimePoint> next_folder_check_;

  TimePoint sampled_;  // Only the background thread uses these two.
  bool was_busy_ = false;

  std::mutex duty_mutex_;
  TimePoint worked_until_;
  std::atomic<TimePoint> rest_until_;
  std::atomic<TimePoint> owed_until_;
};

}  // namespace longhaul::runtime
