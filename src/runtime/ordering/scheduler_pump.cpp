#include "runtime/ordering/scheduler_pump.h"

#include <algorithm>
#include <utility>

#include "runtime/jobs/run_control.h"

namespace longhaul::runtime {
namespace {

using namespace std::chrono_literals;

// The background thread spins from this long before a slice is due, because a sleep may overshoot by as much.
constexpr Duration kSpinLead = 300us;
// These bound how late the background thread notices a job that ended early, or a slice that started late.
constexpr Duration kLongestNap = 1ms;
constexpr Duration kShortNap = 100us;
// While other work may be waiting for a job, the background thread sleeps for at most the slice's time so
// far, divided by this.
constexpr int kHeldDelayDivisor = 16;
// A thread issues at most this many entries in one go, so that other threads' work cannot keep it for ever.
constexpr int kMostIssuesAtOnce = 1024;
constexpr int kSubmitsPerPoll = 17;
// While the program keeps submitting, a chain's statuses are fetched once its oldest job is this old. This
// bounds how long a job that has suspended goes unnoticed.
constexpr Duration kStaleChain = 2ms;
constexpr auto kCancelled = static_cast<CUresult>(kCancelledError);

}  // namespace

Scheduler::Claim::~Claim() {
  queue_.claimed = queue_.was_claimed = false;
  if (queue_.oldest() != kNone) return;
  std::erase_if(scheduler_.queues_, [this](const auto& entry) { return &entry.second == &queue_; });
  scheduler_.queue_count_ = scheduler_.queues_.size();
}

bool Scheduler::Pump::run() {
  std::optional<driver::ContextScope> scope;
  unlocked(lock_, [&] { scope.emplace(scheduler_.api_, queue_.stream.context); });
  const bool is_submitting = effort_ == Effort::Submitting;
  // Polling the chain costs as much as adding a launch to it. So a submitting thread whose operation joins
  // the chain polls only once in kSubmitsPerPoll calls.
  const bool only_joined = is_submitting && queue_.in_flight > 0 && own_ % kSubmitsPerPoll != 0 &&
                           issue_next() && queue_.in_flight == queue_.entries.size();
  if (!only_joined) {
    settle_jobs();
    for (int issues = 0; issues < kMostIssuesAtOnce && issue_next(); ++issues) moved_ = true;
    confirm_stand_in();
    plan_nap();
  }
  queue_.was_polled = is_submitting && !must_retry_;

  const bool in_flight = queue_.in_flight > 0;
  const Job* oldest = in_flight ? queue_.entries.front().operation->job() : nullptr;
  const bool is_blocking = queue_.entries.size() > queue_.in_flight;
  // Statuses are needed at once if something waits for the chain. But a long chain that blocks work only
  // because it is full has a fetch under way already.
  const bool is_urgent =
      is_blocking ? queue_.in_flight < Chain::kFetchEvery
                  : effort_ == Effort::Waiting || (!is_submitting && scheduler_.queues_.size() > 1);
  const bool is_stale =
      in_flight && !only_joined &&
      (!is_submitting || is_blocking || !oldest || scheduler_.clock_() - oldest->slice_began() > kStaleChain);
  unlocked(lock_, [&] {
    if (has_group_) scheduler_.listener_.end_group();
    if (!in_flight) queue_.device_stream.release();
    if (is_urgent || is_stale) queue_.device_stream.fetch_statuses(is_urgent);
    ended_.clear();
    scope.reset();
  });
  return moved_;
}

// Advances the entries in flight, oldest first, and removes those that have ended.
void Scheduler::Pump::settle_jobs() {
  while (queue_.in_flight > 0) {
    Operation& operation = *queue_.entries.front().operation;
    Job* job = operation.job();
    if (job && queue_.entries.front().has_suspended) review_job(queue_.entries.front(), *job);
    const Job::State state = unlocked(lock_, [&] {
      if (!job)
        return operation.has_left_chain(queue_.device_stream) ? Job::State::Finished : Job::State::Running;
      const Job::State advanced = job->advance();
      if (advanced == Job::State::Finished || job->has_suspended())
        scheduler_.waiters_.have_ended_before(queue_.device_stream.program_stream(),
                                              queue_.device_stream.handle());
      return advanced;
    });
    queue_.entries.front().has_suspended = job && job->has_suspended();
    // The launches that were chained behind a job that did not finish have skipped themselves, so they are
    // held again.
    if (job && state != Job::State::Finished && (state != Job::State::Running || job->has_suspended())) {
      queue_.in_flight = 1;
      queue_.device_stream.set_chained(false);
    }
    if (state == Job::State::Running && job && !job->is_resting())
      scheduler_.notice_stall(lock_, queue_, job->overdue(),
                              "other work fills the GPU or blocks its hardware queue");
    if (state == Job::State::Running) return;
    if (state == Job::State::Withdrawn) {
      queue_.in_flight = 0;
      moved_ = issue(queue_.entries.front(), false);
      return;
    }

    if (state == Job::State::Abandoned)
      scheduler_.errors_.set_lasting(queue_.stream.context, CUDA_ERROR_LAUNCH_FAILED);
    // A cancelled job of the library leaves no error in the context, because its own handle reports the
    // cancel.
    const bool is_cancelled = state == Job::State::Cancelled && !queue_.stream.of_library_jobs;
    if (is_cancelled) scheduler_.errors_.set_lost(queue_.stream.context, queue_.entries.front().author);
    if (state == Job::State::Abandoned || is_cancelled)
      scheduler_.cancel_dependents(queue_, queue_.entries.front().number, is_cancelled);
    queue_.unconfirmed = queue_.unfenced = kNone;  // All work before the job has ended too.
    --queue_.in_flight;
    pop_front();
    moved_ = true;
  }
}

// Issues the first entry that is not in flight, if it may be issued. Returns whether it was.
bool Scheduler::Pump::issue_next() {
  if (effort_ == Effort::JobsOnly || queue_.in_flight == queue_.entries.size()) return false;
  // The reference survives unlocking, because appending to a deque moves no entry.
  Entry& entry = queue_.entries[queue_.in_flight];
  if (!entry.operation || !entry.operation->is_ready() || !scheduler_.is_first_in_line(queue_, entry.number))
    return false;
  if (queue_.in_flight > 0) {
    if (entry.is_dropped || !entry.operation->can_join_chain(queue_.device_stream)) return false;
    const bool joined = unlocked(lock_, [&] { return entry.operation->join_chain(queue_.device_stream); });
    if (joined) ++queue_.in_flight;
    if (!joined) queue_.device_stream.close_chain();
    return joined;
  }
  if (!entry.is_dropped && entry.operation->follows_dropped_work()) {
    entry.is_dropped = true;
    scheduler_.cancel_dependents(queue_, entry.number, false);
  }
  const bool is_guarded = !entry.is_dropped && scheduler_.is_guarded(queue_, entry.number);
  must_retry_ = is_behind_waiter(entry) || (is_guarded && keeps_out(entry));
  return !must_retry_ && issue(entry, is_guarded);
}

// Issues the entry, or follows it up if it was issued bare. The lock is not held.
CUresult Scheduler::Pump::give_to_driver(Entry& entry, bool is_waiter, bool is_bare) {
  DeviceStream& device_stream = queue_.device_stream;
  if (entry.is_running) {
    entry.operation->follow_up(device_stream);
    return CUDA_SUCCESS;
  }
  std::optional<Waiters::Issuing> issuing;
  if (is_waiter || entry.runs_unsliced)
    issuing.emplace(scheduler_.waiters_, device_stream.program_stream(), device_stream.handle());
  if (entry.runs_unsliced) return entry.operation->issue_unsliced(device_stream);
  return is_bare ? entry.operation->issue_bare(device_stream) : entry.operation->issue(device_stream);
}

bool Scheduler::Pump::issue(Entry& entry, bool is_guarded) {
  Operation& operation = *entry.operation;
  DeviceStream& device_stream = queue_.device_stream;
  const bool is_dropped = entry.is_dropped && !entry.is_running;
  const bool is_waiter = !is_dropped && !entry.is_running && operation.work() == Work::Waiter;
  const bool is_bare = is_waiter && is_guarded;
  // Once the stream is destroyed, the driver may give its handle to a new one. Changing `thread` keeps
  // find_queue() from taking this queue for the new stream's. The queue stays until its stand-in stream's
  // work has ended.
  if (entry.ends_stream) queue_.stream.thread = kNone;
  const CUresult result = unlocked(lock_, [&] {
    const bool may_join = operation.may_join_group() && !is_bare;
    if (std::exchange(has_group_, may_join) && !may_join) scheduler_.listener_.end_group();
    entry.ends_stream ? device_stream.release() : device_stream.gather_memory();
    const CUresult issued = is_dropped ? kCancelled : give_to_driver(entry, is_waiter, is_bare);
    if (is_dropped) operation.drop(device_stream.handle(), issued);
    return issued;
  });
  if (!is_dropped && result == CUDA_SUCCESS && operation.job()) {
    ++queue_.in_flight;
    return true;
  }
  entry.is_running = is_bare && result == CUDA_SUCCESS;
  must_retry_ = entry.is_running || result == CUDA_ERROR_NOT_READY;
  if (must_retry_) return false;

  if (!is_dropped && result != CUDA_SUCCESS) report_failure(entry.number, result);
  if (device_stream.has_stand_in()) {
    queue_.unconfirmed = std::min(queue_.unconfirmed, entry.number);
    queue_.unfenced = std::min(queue_.unfenced, entry.number);
  }
  pop_front();
  return true;
}

void Scheduler::Pump::report_failure(Number number, CUresult result) {
  if (number >= own_ && number < own_end_) {
    if (own_result_ == CUDA_SUCCESS) own_result_ = result;
    return;
  }
  Operation& operation = *queue_.entries.front().operation;
  const bool is_news = unlocked(lock_, [&] {
    operation.drop(queue_.device_stream.handle(), result);
    if (fault_in(scheduler_.api_, queue_.stream.context) != CUDA_SUCCESS) return false;
    scheduler_.listener_.on_late_failure(result);
    return true;
  });
  if (is_news) scheduler_.errors_.set_once(queue_.stream.context, result);
}

void Scheduler::Pump::pop_front() {
  ended_.push_back(std::move(queue_.entries.front().operation));
  queue_.entries.pop_front();
}

// Checks whether the stand-in stream has passed its fence, and then sets a new one behind any later work.
void Scheduler::Pump::confirm_stand_in() {
  if (queue_.unconfirmed == kNone || queue_.in_flight > 0 || effort_ == Effort::JobsOnly) return;
  if (queue_.unconfirmed != queue_.unfenced) {
    if (!unlocked(lock_, [&] { return queue_.device_stream.has_passed_fence(); })) return;
    queue_.unconfirmed = queue_.unfenced;
    moved_ = true;
  }
  if (!queue_.entries.empty() && queue_.entries.front().is_running) return;
  if (std::exchange(queue_.unfenced, kNone) != kNone)
    unlocked(lock_, [&] { queue_.device_stream.set_fence(); });
}

// Works out how long the background thread may sleep before it must poll this queue again.
void Scheduler::Pump::plan_nap() {
  queue_.nap = queue_.unconfirmed != kNone || must_retry_ ? kShortNap : kLongestNap;
  queue_.due.reset();
  if (queue_.in_flight == 0 || effort_ == Effort::Submitting) return;
  const Job* oldest = queue_.entries.front().operation->job();
  queue_.is_resting = oldest && oldest->is_resting();
  if (!oldest) queue_.nap = 0ns;
  if (!oldest || queue_.is_resting) return;
  const Job& job = *oldest;
  queue_.due = job.due();
  const TimePoint now = scheduler_.clock_();
  queue_.nap =
      now > job.overdue() ? kShortNap : std::clamp<Duration>(job.due() - kSpinLead - now, 0ns, kLongestNap);
  if (queue_.entries.size() > queue_.in_flight || scheduler_.queues_.size() > 1) {
    const Duration delay = (now - job.slice_began()) / kHeldDelayDivisor;
    queue_.nap = std::min(queue_.nap, delay < kShortNap / 2 ? 0ns : delay);
  }
}

}  // namespace longhaul::runtime
