#include "api/job_control.h"

#include <algorithm>
#include <utility>

#include "base/demangle.h"
#include "platform/threads.h"

namespace longhaul::api {
namespace {

// A sleeping waiter wakes this often to move the job on, because the background thread stops when the process
// begins to exit.
constexpr Duration kLongestSleep = std::chrono::milliseconds(10);

}  // namespace

std::string describe_forbidden(const run_folder::KernelStats& stats) {
  return "cannot be sliced, which a strict launch forbids: " + stats.explanation();
}

JobControl::JobControl(runtime::Runtime& runtime, const std::shared_ptr<JobStream>& stream,
                       const std::string& symbol, std::uint32_t flags)
    : runtime_(runtime),
      number_(runtime.scheduler().passes().number_job()),
      context_(stream->stream.context),
      own_stream_(stream->stream.handle),
      stream_(stream),
      symbol_(symbol),
      is_ordered_((flags & LONGHAUL_LAUNCH_UNORDERED) == 0),
      paused_((flags & LONGHAUL_LAUNCH_PAUSED) != 0),
      turn_(excludes_host(runtime.api())) {
  if (paused_) runtime_.scheduler().passes().set_paused(number_, true);
}

// `done` is called with the lock held. The work is moved on at least once, even if the deadline has passed.
void JobControl::wait_until(Lock& lock, std::optional<TimePoint> deadline,
                            const std::function<bool()>& done) {
  const auto has_ended = [&] { return done() || (deadline && steady_now() >= *deadline); };
  const auto check_end = [&] {
    const std::lock_guard inner(mutex_);
    return has_ended();
  };
  const auto check_sleep = [&] {
    const std::lock_guard inner(mutex_);
    return may_sleep();
  };
  const auto sleep = [&] {
    Lock inner(mutex_);
    changed_.wait_until(inner, std::min(steady_now() + kLongestSleep, deadline.value_or(TimePoint::max())),
                        [&] { return done() || !may_sleep(); });
  };
  // Another thread may undo `done` before the lock is taken back.
  for (bool is_first = true; !(is_first ? done() : has_ended()); is_first = false) {
    const bool only_polls = has_ended();
    lock.unlock();
    if (only_polls) {
      runtime_.scheduler().poll();
    } else {
      const HostTurn::Break for_slices;
      runtime_.scheduler().wait_until(std::cref(check_end), {std::cref(check_sleep), std::cref(sleep)});
    }
    lock.lock();
  }
}

Outcome<std::int32_t> JobControl::wait(std::optional<Duration> timeout) {
  Lock lock(mutex_);
  if (is_in_callback()) return invalid("a job's callback cannot wait for that job, which is waiting for it");
  const auto done = [&] { return over_ && !calling_; };
  wait_until(lock, timeout ? std::optional(steady_now() + *timeout) : std::nullopt, done);
  if (!done()) return over_ ? LONGHAUL_JOB_RUNNING : state();
  if (std::exchange(owes_error_, false)) runtime_.scheduler().errors().take(context_);
  if (failure_) return tl::unexpected(*failure_);
  return state();
}

void JobControl::pause() {
  Lock lock(mutex_);
  paused_ = true;
  wait_until(lock, std::nullopt, [&] { return !on_device_ || !paused_; });
  if (paused_ && !over_) runtime_.scheduler().passes().set_paused(number_, true);
}

void JobControl::resume() {
  Lock lock(mutex_);
  paused_ = false;
  runtime_.scheduler().passes().set_paused(number_, false);
  changed_.notify_all();
  lock.unlock();
  runtime_.scheduler().poll();
}

void JobControl::cancel() {
  Lock lock(mutex_);
  if (over_) return;
  cancel_asked_ = true;
  if (!started_) conclude();
  lock.unlock();
  runtime_.scheduler().poll();
  lock.lock();
  wait_until(lock, std::nullopt, [&] { return over_; });
}

Outcome<> JobControl::on_progress(longhaul_progress_callback callback, void* user, Duration period) {
  Lock lock(mutex_);
  if (is_in_callback()) return invalid("a job's callback cannot replace itself");
  if (callback && !caller_.joinable())
    caller_ = platform::start_quiet_thread("longhaul job", [this] { run_callbacks(); });
  callback_ = nullptr;  // This keeps any further call from becoming due.
  changed_.wait(lock, [&] { return !calling_; });
  callback_ = callback;
  user_ = user;
  period_ = period;
  next_call_ = {};
  calling_ = callback && state() == LONGHAUL_JOB_FINISHED;
  changed_.notify_all();
  return {};
}

void JobControl::run_callbacks() {
  Lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return calling_ || closed_; });
    if (!calling_) return;
    const longhaul_progress progress = snapshot();
    const longhaul_progress_callback callback = callback_;
    void* const user = user_;
    lock.unlock();
    const bool stops = callback && call(callback, progress, user);
    lock.lock();
    if (stops && !over_) {
      cancel_asked_ = true;
      spoil_later_work(runtime::kCancelledError);
    }
    next_call_ = steady_now() + period_;
    calling_ = false;
    changed_.notify_all();
    lock.unlock();
    runtime_.scheduler().poll();
    lock.lock();
  }
}

// Calls the callback, and returns whether it asks to stop the job.
bool JobControl::call(longhaul_progress_callback callback, const longhaul_progress& progress, void* user) {
  runtime_.api().cuCtxSetCurrent(context_);
  // While the callback has the turn, no job that another thread launches can run.
  const runtime::Passes::InCallback passing(
      {.through = runtime_.scheduler().passes().newest_job(), .covers_later = turn_.is_needed()});
  std::optional<HostTurn> turn;
  if (turn_.is_needed()) turn.emplace(runtime_.scheduler());
  return callback(&progress, user) != 0;
}

// Waits until the job is over or paused. Returns false instead if it is queued behind a paused job, which the
// waiting thread may be the one to resume.
bool JobControl::wait_unless_stuck(Lock& lock) {
  const auto done = [&] { return (over_ || paused_) && !calling_; };
  while (!started_ && !done()) {
    lock.unlock();
    const bool is_stuck = runtime_.scheduler().is_behind_paused_job(number_);
    lock.lock();
    if (is_stuck && !started_ && !done()) return false;
    wait_until(lock, steady_now() + kLongestSleep, done);
  }
  wait_until(lock, std::nullopt, done);
  return true;
}

Outcome<> JobControl::close() {
  Lock lock(mutex_);
  if (is_in_callback()) return invalid("a job's callback cannot release that job");
  // A paused job is cancelled, since only a running callback could still resume it. One that is stuck behind
  // another stays queued, as a kernel would, provided that cudaFree waits for it.
  const bool stays = !wait_unless_stuck(lock) && is_ordered_;
  if (stays) callback_ = nullptr;
  lock.unlock();
  if (!stays) cancel();
  lock.lock();
  closed_ = true;
  changed_.notify_all();
  lock.unlock();
  if (caller_.joinable()) caller_.join();
  return {};
}

longhaul_progress JobControl::progress() const {
  const std::lock_guard lock(mutex_);
  return snapshot();
}

longhaul_refusal JobControl::refusal() const {
  const std::lock_guard lock(mutex_);
  if (!refusal_) return {};
  return {.code = refusal_->code.c_str(), .reason = refusal_->reason.c_str(), .cure = refusal_->cure.c_str()};
}

std::int32_t JobControl::state() const {
  if (over_ && failure_) return LONGHAUL_JOB_FAILED;
  if (over_) return finished_ ? LONGHAUL_JOB_FINISHED : LONGHAUL_JOB_CANCELLED;
  if ((paused_ || paused_outside_) && !on_device_) return LONGHAUL_JOB_PAUSED;
  return started_ ? LONGHAUL_JOB_RUNNING : LONGHAUL_JOB_QUEUED;
}

longhaul_progress JobControl::snapshot() const {
  longhaul_progress progress = counts_;
  progress.size = sizeof progress;
  progress.state = state();
  progress.elapsed_seconds =
      in_seconds(elapsed_ + (ticking_since_ ? steady_now() - *ticking_since_ : Duration()));
  if (over_) progress.remaining_seconds = finished_ ? 0 : -1;
  if (finished_) progress.fraction = 1;
  return progress;
}

void JobControl::set_ticking(bool ticking) {
  if (ticking == ticking_since_.has_value()) return;
  if (ticking) {
    ticking_since_ = steady_now();
  } else {
    elapsed_ += steady_now() - *ticking_since_;
    ticking_since_.reset();
  }
}

bool JobControl::is_over() const {
  const std::lock_guard lock(mutex_);
  return over_;
}

bool JobControl::is_settled() const {
  const std::lock_guard lock(mutex_);
  return over_ && !calling_;
}

bool JobControl::has_finished() const {
  const std::lock_guard lock(mutex_);
  return finished_;
}

bool JobControl::is_held() const {
  const std::lock_guard lock(mutex_);
  return paused_ && !started_ && !over_;
}

bool JobControl::is_paused() const {
  const std::lock_guard lock(mutex_);
  return paused_;
}

bool JobControl::start() {
  const std::lock_guard lock(mutex_);
  if (started_) return true;
  if (paused_ || over_ || !turn_.renew()) return false;
  started_ = on_device_ = true;
  set_ticking(true);
  return true;
}

bool JobControl::is_call_due(TimePoint now) const {
  return callback_ && !calling_ && !cancel_asked_ && counts_.slices > slices_told_ && now >= next_call_;
}

bool JobControl::wants_survey(TimePoint now) const {
  const std::lock_guard lock(mutex_);
  return cancel_asked_ || is_call_due(now);
}

runtime::SliceDecision JobControl::before_slice(runtime::SliceDecision decision,
                                                const run_folder::JobStatus* status, TimePoint now) {
  using runtime::SliceDecision;
  const std::lock_guard lock(mutex_);
  if (status) {
    counts_.fraction = status->fraction.value_or(-1);
    counts_.remaining_seconds =
        status->total_seconds ? std::max(0.0, *status->total_seconds - in_seconds(status->elapsed(now))) : -1;
  }
  if (decision == SliceDecision::Cancel && !cancel_asked_) {
    record(LONGHAUL_ERROR_INTERRUPTED, "was cancelled by an interrupt, `longhaul cancel` or --timeout",
           runtime::kCancelledError);
  }
  if (decision == SliceDecision::Cancel || cancel_asked_) return SliceDecision::Cancel;

  const bool starts_call = is_call_due(now);
  if (starts_call) slices_told_ = counts_.slices;
  calling_ = calling_ || starts_call;
  paused_outside_ = !paused_ && status && status->state == run_folder::JobStatus::State::Paused;
  set_ticking(!paused_ && !paused_outside_);
  const bool was_on_device =
      std::exchange(on_device_, decision == SliceDecision::Go && !paused_ && !calling_ && turn_.renew());
  if (!on_device_) turn_.give_back();
  if (starts_call || (was_on_device && !on_device_)) changed_.notify_all();
  return on_device_ ? SliceDecision::Go : SliceDecision::Wait;
}

void JobControl::after_slice(const slicing::SliceEnded& slice) {
  // The stream is idle, but the driver lets the host touch managed memory only after it has synchronised.
  if (turn_.is_needed()) runtime_.api().cuStreamSynchronize(own_stream_);
  const std::lock_guard lock(mutex_);
  ++counts_.slices;
  counts_.suspensions += slice.suspensions;
  counts_.device_seconds += in_seconds(slice.time);
  finished_ = slice.last;
}

void JobControl::after_fault(int error) {
  fail(LONGHAUL_ERROR_CUDA, "failed with " + runtime_.api().describe(static_cast<CUresult>(error)), error);
}

void JobControl::on_unsliced(const slicing::Refusal& refusal) {
  const std::lock_guard lock(mutex_);
  if (!refusal_) refusal_ = refusal;
}

void JobControl::on_forbidden(const run_folder::KernelStats& stats) {
  fail(LONGHAUL_ERROR_NOT_SLICED, describe_forbidden(stats), 0);
}

void JobControl::on_long_block(std::string_view what) {
  fail(LONGHAUL_ERROR_NOT_SLICED, fmt::format("is strict, but {}", what), 0);
}

void JobControl::finish_unsliced() {
  const std::lock_guard lock(mutex_);
  set_ticking(false);
  counts_.slices = 1;
  counts_.device_seconds = in_seconds(elapsed_);
  finished_ = true;
}

void JobControl::fail(longhaul_status status, std::string_view what, int cuda_error) {
  const std::lock_guard lock(mutex_);
  record(status, what, cuda_error);
}

void JobControl::record(longhaul_status status, std::string_view what, int cuda_error) {
  if (failure_ || over_) return;
  failure_ = {status, fmt::format("{} {}", short_name(symbol_), what), cuda_error};
  spoil_later_work(cuda_error);
}

// The jobs behind this one do not start. A program that waits only through CUDA gets the error from CUDA.
void JobControl::spoil_later_work(int cuda_error) {
  owes_error_ = is_ordered_;
  if (owes_error_) {
    runtime_.scheduler().errors().set_once(
        context_, cuda_error != 0 ? static_cast<CUresult>(cuda_error) : CUDA_ERROR_NOT_PERMITTED);
  }
  if (const auto stream = stream_.lock()) stream->spoilt_through = stream->launched.load();
}

void JobControl::end() {
  const std::lock_guard lock(mutex_);
  if (!finished_ && !cancel_asked_) {
    record(LONGHAUL_ERROR_CUDA, "could not go on: a driver call failed, or its context was destroyed",
           CUDA_ERROR_LAUNCH_FAILED);
  }
  if (!over_) conclude();
}

void JobControl::conclude() {
  over_ = true;
  on_device_ = false;
  turn_.give_back();
  runtime_.scheduler().passes().set_paused(number_, false);
  set_ticking(false);
  calling_ = calling_ || (callback_ && state() == LONGHAUL_JOB_FINISHED);
  changed_.notify_all();
}

}  // namespace longhaul::api
