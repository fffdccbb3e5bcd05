#include "runtime/scheduler.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace longhaul::runtime {
namespace {

using namespace std::chrono_literals;

// The background thread spins from this long before a slice is due, because a sleep may overshoot by as much.
constexpr Duration kSpinLead = 300us;
// How late it notices a job that ended early, or a slice that started late.
constexpr Duration kLongestNap = 1ms;
constexpr Duration kOverdueNap = 100us;

Duration nap_for(const Job& job, TimePoint now) {
  if (now > job.overdue()) return kOverdueNap;
  return std::clamp<Duration>(job.due() - kSpinLead - now, Duration::zero(), kLongestNap);
}

}  // namespace

template <class Predicate>
void Scheduler::drive_until(const Predicate& done) {
  const auto is_done = [&] {
    const std::lock_guard lock(mutex_);
    return done();
  };
  if (is_done()) return;
  ++waiters_;
  while (true) {
    if (const std::unique_lock driving(driving_, std::try_to_lock); driving) advance_jobs();
    if (is_done()) break;
    std::this_thread::yield();
  }
  --waiters_;
}

template <class Predicate>
void Scheduler::wait_for_started(const Predicate& matters) {
  std::optional<std::uint64_t> newest;
  drive_until([&] {
    if (!newest) newest = started_jobs_;
    return std::ranges::none_of(
        jobs_, [&](const Entry& entry) { return entry.number <= *newest && matters(entry.stream); });
  });
}

Scheduler::Operation::Operation(Scheduler& scheduler, const Stream& stream, Kind kind)
    : scheduler_(scheduler), stream_(stream), kind_(kind) {
  {
    const std::lock_guard lock(scheduler.mutex_);
    scheduler.operations_.push_back(this);
  }
  scheduler.drive_until([this] { return scheduler_.may_proceed(*this); });
}

Scheduler::Operation::~Operation() {
  const std::lock_guard lock(scheduler_.mutex_);
  std::erase(scheduler_.operations_, this);
}

void Scheduler::Operation::hand_over(std::unique_ptr<Job> job) {
  const std::lock_guard lock(scheduler_.mutex_);
  scheduler_.jobs_.push_back({++scheduler_.started_jobs_, stream_, std::move(job)});
  scheduler_.job_count_ = scheduler_.jobs_.size();
}

bool Scheduler::may_proceed(const Operation& operation) const {
  for (const Operation* earlier : operations_) {
    if (earlier == &operation) break;
    const bool both_plain =
        earlier->kind_ == Operation::Kind::Plain && operation.kind_ == Operation::Kind::Plain;
    if (!both_plain && are_ordered(earlier->stream_, operation.stream_)) return false;
  }
  return std::ranges::none_of(
      jobs_, [&](const Entry& entry) { return are_ordered(entry.stream, operation.stream_); });
}

void Scheduler::wait_for(const Stream& stream) {
  wait_for_started([&](const Stream& other) { return are_ordered(other, stream); });
}

void Scheduler::wait_for_all() {
  wait_for_started([](const Stream& /*unused*/) { return true; });
}

bool Scheduler::has_jobs_before(const Stream& stream) {
  if (const std::unique_lock driving(driving_, std::try_to_lock); driving) advance_jobs();
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(jobs_, [&](const Entry& entry) { return are_ordered(entry.stream, stream); });
}

CUresult Scheduler::error_of(CUcontext context) {
  const std::lock_guard lock(mutex_);
  return std::ranges::find(spoiled_, context) == spoiled_.end() ? CUDA_SUCCESS : CUDA_ERROR_LAUNCH_FAILED;
}

std::optional<Duration> Scheduler::tend() {
  if (!has_jobs()) return std::nullopt;
  if (waiters_ > 0) return kLongestNap;
  const std::unique_lock driving(driving_, std::try_to_lock);
  if (!driving) return kOverdueNap;
  advance_jobs();
  const TimePoint now = clock_();
  Duration nap = kLongestNap;
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : jobs_) nap = std::min(nap, nap_for(*entry.job, now));
  return nap;
}

void Scheduler::advance_jobs() {
  driven_.clear();
  {
    const std::lock_guard lock(mutex_);
    for (const Entry& entry : jobs_) driven_.push_back(entry.job.get());
  }
  for (Job* job : driven_) {
    if (const Job::State state = job->advance(); state != Job::State::Running) retire(job, state);
  }
}

void Scheduler::retire(const Job* job, Job::State state) {
  // The job gives its arena back under the lock, so the launch that waited for it finds the arena free.
  const std::lock_guard lock(mutex_);
  const auto entry = std::ranges::find_if(jobs_, [&](const Entry& other) { return other.job.get() == job; });
  if (state == Job::State::Abandoned) spoiled_.push_back(entry->stream.context);
  jobs_.erase(entry);
  job_count_ = jobs_.size();
}

void Scheduler::forget(CUcontext context) {
  const std::lock_guard driving(driving_);
  const std::lock_guard lock(mutex_);
  std::erase_if(jobs_, [&](const Entry& entry) { return entry.stream.context == context; });
  std::erase(spoiled_, context);
  job_count_ = jobs_.size();
}

}  // namespace longhaul::runtime
