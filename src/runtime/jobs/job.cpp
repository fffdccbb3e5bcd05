#include "runtime/jobs/job.h"

#include <algorithm>
#include <utility>

#include "runtime/jobs/forcing.h"

namespace longhaul::runtime {

Job::Job(Slicer& slicer, Duration slice_length, slicing::JobObserver& observer, JobWatch& watch, Clock clock)
    : slicer_(slicer),
      usual_length_(std::min(slice_length, slicer.longest_slice())),
      length_(usual_length_),
      observer_(observer),
      watch_(watch),
      clock_(clock) {}

Result<void> Job::start(bool chained) {
  chained_ = chained;
  const Result<State> started = chained ? launch_slice().map([] { return State::Running; }) : go_on(clock_());
  return started.map([&](State state) { state_ = state; });
}

Job::State Job::advance() {
  if (state_ != State::Running) return state_;
  if (resting_) {
    const Result<State> next = go_on(clock_());
    return state_ = next ? *next : abandon(next.error());
  }
  using Kind = Slicer::Progress::Kind;
  const Slicer::Progress progress = slicer_.poll();
  const TimePoint now = clock_();
  watch_.during_slice(now);
  if (progress.kind == Kind::Running && slicer_.is_stuck()) {
    suspended_ = true;
    if (withdrawn_) state_ = State::Withdrawn;
  }
  if (progress.kind == Kind::Ended) state_ = end_slice(progress, now);
  if (progress.kind == Kind::Failed) state_ = abandon(progress.cause);
  if (progress.kind == Kind::Faulted) state_ = fault(progress, now);
  return state_;
}

Result<Job::State> Job::go_on(TimePoint now) {
  const SliceDecision decision = watch_.before_slice(now, slicer_);
  resting_ = decision == SliceDecision::Wait;
  if (decision == SliceDecision::Go && withdrawn_ && suspended_) return State::Withdrawn;
  if (decision == SliceDecision::Go) return launch_slice().map([] { return State::Running; });
  return resting_ ? State::Running : State::Cancelled;
}

Result<void> Job::launch_slice() {
  if (forced_) length_ = forced_length(slices_, usual_length_);
  if (auto ready = hooks_ ? hooks_->before_slice(slicer_) : Result<void>(); !ready) return ready;
  const auto launched = slicer_.launch_slice(length_);
  started_ = clock_();
  return launched.map([&](std::uint32_t blocks) { blocks_ = blocks; });
}

Job::State Job::end_slice(const Slicer::Progress& progress, TimePoint now) {
  if (hooks_) hooks_->after_slice(progress.is_last);
  const Duration time = progress.time > Duration::zero() ? progress.time : now - started_;
  job_time_ += time;
  const slicing::SliceEnded ended = {.index = slices_++,
                                     .blocks = blocks_,
                                     .launches = progress.launches,
                                     .time = time,
                                     .suspensions = progress.suspensions,
                                     .state_bytes = progress.state_bytes,
                                     .overran = length_ > Duration::zero() && time > longest_allowed(),
                                     .last = progress.is_last,
                                     .chained = std::exchange(chained_, false),
                                     .job_time = job_time_};
  suspended_ = suspended_ || !ended.last;
  last_slice_time_ = time;
  watch_.after_slice(ended, started_, now);
  // The device is idle until the next slice is launched, so the observer is told only after that.
  const Result<State> next = ended.last ? State::Finished : go_on(now);
  observer_.on_slice(ended);
  return next ? *next : abandon(next.error());
}

Job::State Job::fault(const Slicer::Progress& progress, TimePoint now) {
  const slicing::SliceEnded ended = {
      .index = slices_, .blocks = blocks_, .time = now - started_, .last = true};
  observer_.on_slice(ended);
  watch_.after_fault(ended, started_, progress.error, progress.later_suspects);
  return State::Faulted;
}

Job::State Job::abandon(const Error& cause) {
  observer_.on_abandoned(cause);
  return State::Abandoned;
}

}  // namespace longhaul::runtime
