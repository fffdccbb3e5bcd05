#include "runtime/jobs/job.h"

#include <algorithm>
#include <utility>

#include "runtime/jobs/forcing.h"

namespace longhaul::runtime {

Job::Job(slicing::SlicePlan plan, std::unique_ptr<SliceRunner> runner, Duration slice_length,
         JobObserver& observer, JobWatch& watch, Clock clock)
    : runner_(std::move(runner)),
      plan_(std::move(plan)),
      usual_length_(std::min(slice_length, slicing::kLongestSlice)),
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
  using Kind = SliceRunner::Progress::Kind;
  const SliceRunner::Progress progress = runner_->poll();
  const TimePoint now = clock_();
  watch_.during_slice(now);
  if (progress.kind == Kind::Ended) state_ = end_slice(progress, now);
  if (progress.kind == Kind::Failed) state_ = abandon(progress.cause);
  if (progress.kind == Kind::Faulted) state_ = fault(progress, now);
  return state_;
}

Result<slicing::Survey> Job::survey() {
  return slicing::survey(
      plan_, [&](std::size_t offset, std::span<std::byte> into) { return runner_->read(offset, into); });
}

Result<Job::State> Job::go_on(TimePoint now) {
  const JobWatch::Verdict verdict = watch_.before_slice(now, *this);
  resting_ = verdict == JobWatch::Verdict::Wait;
  if (verdict == JobWatch::Verdict::Go) return launch_slice().map([] { return State::Running; });
  return resting_ ? State::Running : State::Cancelled;
}

Result<void> Job::launch_slice() {
  if (forced_) length_ = forced_length(slices_, usual_length_);
  const auto launched = runner_->start(plan_, length_);
  started_ = clock_();
  return launched.map([&](std::uint32_t blocks) { blocks_ = blocks; });
}

Job::State Job::end_slice(const SliceRunner::Progress& progress, TimePoint now) {
  const std::uint64_t earlier_suspensions = plan_.suspensions();
  const std::uint64_t restored_bytes = plan_.saved_bytes();
  if (const auto absorbed = plan_.absorb(progress.status); !absorbed) return abandon(absorbed.error());

  const Duration time = progress.time > Duration::zero() ? progress.time : now - started_;
  job_time_ += time;
  const SliceEnded ended = {.index = slices_++,
                            .blocks = blocks_,
                            .time = time,
                            .suspensions = plan_.suspensions() - earlier_suspensions,
                            .state_bytes = std::max(restored_bytes, plan_.saved_bytes()),
                            .overran = length_ > Duration::zero() && time > longest_allowed(),
                            .last = plan_.finished(),
                            .chained = std::exchange(chained_, false),
                            .job_time = job_time_};
  suspended_ = suspended_ || !ended.last;
  last_slice_time_ = time;
  watch_.after_slice(ended, started_, now);
  // The device is idle until the next slice is on its way, so the observer comes second.
  const Result<State> next = ended.last ? State::Finished : go_on(now);
  observer_.on_slice(ended);
  return next ? *next : abandon(next.error());
}

Job::State Job::fault(const SliceRunner::Progress& progress, TimePoint now) {
  const SliceEnded ended = {.index = slices_, .blocks = blocks_, .time = now - started_, .last = true};
  observer_.on_slice(ended);
  watch_.after_fault(ended, started_, progress.error, progress.later_suspects);
  return State::Faulted;
}

Job::State Job::abandon(const Error& cause) {
  observer_.on_abandoned(cause);
  return State::Abandoned;
}

}  // namespace longhaul::runtime
