// The state of one job of the library. It is shared between the program's calls on the job and whichever
// thread runs the job's slices. A pause or a callback never blocks that thread: the job rests until it may go
// on.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "api/host_turn.h"
#include "api/job_context.h"
#include "runtime/jobs/job_owner.h"

namespace longhaul::api {

// Returns the message for a strict launch that is refused. The kernel's name must be put in front of it.
std::string describe_forbidden(const run_folder::KernelStats& stats);

// Any thread may use a JobControl. Its lock may be taken under the scheduler's, so it is never held across a
// call of the scheduler.
class JobControl : public runtime::JobOwner {
 public:
  // `flags` are those of the launch. The job's context must be current.
  JobControl(runtime::Runtime& runtime, const std::shared_ptr<JobStream>& stream, const std::string& symbol,
             std::uint32_t flags);

  runtime::JobNumber number() const { return number_; }

  // These implement the job functions of longhaul.h.
  Outcome<std::int32_t> wait(std::optional<Duration> timeout);
  longhaul_progress progress() const;
  longhaul_refusal refusal() const;
  void pause();
  void resume();
  void cancel();
  Outcome<> on_progress(longhaul_progress_callback callback, void* user, Duration period);
  // Call this exactly once, after all of the others above.
  Outcome<> close();

  // The job's operation in the scheduler calls these.
  bool is_over() const;
  // Returns whether the job is over, and its callback has returned for the last time.
  bool is_settled() const;
  // The job is paused, and has not started.
  bool is_held() const;
  bool has_finished() const;
  // Marks the job as running. Returns false instead if it is paused or cancelled, or the host has the turn.
  bool start();
  void finish_unsliced();
  // `what` continues a sentence that starts with the kernel's name. Only the first failure is kept.
  void fail(longhaul_status status, std::string_view what, int cuda_error);
  // Call this when the job has left the scheduler.
  void end();

  bool is_paused() const override;
  bool wants_survey(TimePoint now) const override;
  runtime::SliceDecision before_slice(runtime::SliceDecision decision, const run_folder::JobStatus* status,
                                      TimePoint now) override;
  void after_slice(const slicing::SliceEnded& slice) override;
  void after_fault(int error) override;
  void on_unsliced(const slicing::Refusal& refusal) override;
  void on_forbidden(const run_folder::KernelStats& stats) override;
  void on_long_block(std::string_view what) override;

 private:
  using Lock = std::unique_lock<std::mutex>;

  void wait_until(Lock& lock, std::optional<TimePoint> deadline, const std::function<bool()>& done);
  void run_callbacks();
  bool call(longhaul_progress_callback callback, const longhaul_progress& progress, void* user);
  bool wait_unless_stuck(Lock& lock);

  // The lock must be held for these.
  bool is_in_callback() const { return caller_.get_id() == std::this_thread::get_id(); }
  bool may_sleep() const { return calling_ || (paused_ && !on_device_ && !cancel_asked_); }
  bool is_call_due(TimePoint now) const;
  std::int32_t state() const;
  longhaul_progress snapshot() const;
  void set_ticking(bool ticking);
  void record(longhaul_status status, std::string_view what, int cuda_error);
  void spoil_later_work(int cuda_error);
  void conclude();

  runtime::Runtime& runtime_;
  runtime::JobNumber number_;
  CUcontext context_;
  CUstream own_stream_;
  std::weak_ptr<JobStream> stream_;
  const std::string& symbol_;
  bool is_ordered_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool paused_;
  bool paused_outside_ = false;  // `longhaul pause` has paused the job.
  bool cancel_asked_ = false;
  bool started_ = false;
  bool on_device_ = false;  // A slice may be running.
  SliceTurn turn_;
  bool owes_error_ = false;  // The context's next synchronising call fails, unless wait() reports it first.
  bool finished_ = false;
  bool over_ = false;
  std::optional<Failure> failure_;
  std::optional<slicing::Refusal> refusal_;

  longhaul_progress counts_ = {.fraction = -1, .remaining_seconds = -1};
  Duration elapsed_{};
  std::optional<TimePoint> ticking_since_;

  longhaul_progress_callback callback_ = nullptr;
  void* user_ = nullptr;
  Duration period_{};
  TimePoint next_call_;
  std::uint64_t slices_told_ = 0;  // This was the count of slices when the callback last became due.
  bool calling_ = false;           // This is true from when the callback is due until it has returned.
  bool closed_ = false;
  std::thread caller_;
};

}  // namespace longhaul::api
