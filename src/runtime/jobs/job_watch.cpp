#include "runtime/jobs/job_watch.h"

#include <algorithm>

#include "base/demangle.h"
#include "base/log.h"
#include "runtime/jobs/job_owner.h"
#include "runtime/jobs/run_control.h"

namespace longhaul::runtime {
namespace {

// A job is *long*, and is listed on the status page, once it has needed a second slice or this much time.
constexpr Duration kLongJob = std::chrono::milliseconds(10);
// If a slice's end is noticed this late, the process was stopped. The delay does not count as the job's time.
constexpr Duration kLongAbsence = std::chrono::seconds(1);
// This is how often a long job checks whether the program has installed a new signal handler.
constexpr Duration kRenewalPeriod = std::chrono::milliseconds(1);
// A job is not suspected of spinning until it has run for this long.
constexpr Duration kShortestSpin = std::chrono::seconds(1);

// The device is idle while a survey reads the job's progress. Surveys are spaced to keep that under 0.5% of
// the time.
constexpr int kSurveySpacing = 200;
constexpr Duration kShortestSurveyPeriod = std::chrono::milliseconds(100);
constexpr Duration kLongestSurveyPeriod = std::chrono::seconds(1);

}  // namespace

// This is the state that only a long job needs.
struct JobWatch::Long : Listing {
  using Listing::Listing;

  TrendFinder trend;
  TimePoint next_survey;
  TimePoint next_renewal;
};

JobWatch::JobWatch(RunControl& control, run_folder::KernelStats& stats, run_folder::SlicingMethod method,
                   JobOwner* owner)
    : control_(control),
      stats_(stats),
      method_(method),
      owner_(owner),
      cancel_requests_(control.page().cancel_requests.load(std::memory_order_relaxed)),
      interrupts_(platform::Interrupts::count()) {}

JobWatch::~JobWatch() {
  unlist();
  set_busy(false);
}

void JobWatch::unlist() {
  if (long_ && control_.relays_interrupts()) control_.interrupts().stop_listening();
  long_.reset();
}

bool JobWatch::may_chain() const { return !owner_ && !control_.holds_launches() && !canceller({}); }

SliceDecision JobWatch::before_slice(TimePoint now, Slicer& slicer) {
  const SliceDecision decision = decide(now, slicer);
  if (!owner_) return decision;
  if (long_ && owner_->wants_survey(now)) update_progress(now, slicer);
  return owner_->before_slice(decision, long_ ? &long_->status : nullptr, now);
}

SliceDecision JobWatch::decide(TimePoint now, Slicer& slicer) {
  chained_ = false;
  if (!since_) since_ = now;
  if (slices_ > 0 || long_ || now - *since_ > kLongJob) publish_status(now);
  if (const auto who = canceller(now)) {
    publish_status(now);
    update_progress(now, slicer);
    cancel(*who, now);
    return SliceDecision::Cancel;
  }
  if (obey_pause(now, slicer)) return SliceDecision::Wait;
  if (long_ && now >= long_->next_survey) update_progress(now, slicer);
  return now < control_.rest_until() ? SliceDecision::Wait : SliceDecision::Go;
}

void JobWatch::during_slice(TimePoint now) {
  set_busy(true);
  if (!since_) since_ = now;
  if (now - *since_ > kLongJob) publish_status(now);
}

void JobWatch::after_slice(const slicing::SliceEnded& slice, TimePoint launched, TimePoint now) {
  if (owner_) owner_->after_slice(slice);
  // The first slice may have waited behind other work, which is not the job's time.
  TimePoint start = std::max(launched, now - slice.time);
  if (slices_++ == 0) since_ = start - earlier_;
  control_.count_work(start, now);
  if (long_ && slices_ == 1) {
    long_->status.since = start - earlier_;
    long_->status.state = run_folder::JobStatus::State::Running;
    long_->post();
  } else if (long_ && start - launched > kLongAbsence) {
    long_->status.since += start - launched;
    long_->post();
  }
  if (!control_.trace()) return;
  const Duration time = now - start;
  if (chained_ && slice.last && !long_) start = control_.trace()->place_in_chain(launched, start, time);
  trace(slice, start, start + time, false);
}

void JobWatch::after_fault(const slicing::SliceEnded& slice, TimePoint launched, int error,
                           std::uint64_t later_suspects) {
  stats_.on_fault(error, slice.time, later_suspects);
  if (owner_) owner_->after_fault(error);
  if (control_.trace()) trace(slice, launched, launched + slice.time, true);
}

Spinning JobWatch::spinning() const {
  const bool is_suspect = long_ && long_->status.state == run_folder::JobStatus::State::Running &&
                          long_->status.elapsed(control_.now()) >= kShortestSpin;
  return is_suspect ? long_->trend.spinning() : Spinning::No;
}

void JobWatch::trace(const slicing::SliceEnded& slice, TimePoint start, TimePoint end, bool faulted) {
  using Outcome = run_folder::TracedSlice::Outcome;
  const Outcome outcome = slice.last ? Outcome::Finished : Outcome::Suspended;
  control_.trace()->add(stats_.symbol(), {.job = id(),
                                          .start = start,
                                          .time = end - start,
                                          .suspensions = static_cast<std::uint32_t>(slice.suspensions),
                                          .blocks = slice.blocks,
                                          .outcome = faulted ? Outcome::Faulted : outcome});
}

void JobWatch::publish_status(TimePoint now) {
  if (!long_) {
    // Listening starts before the job is listed, so that whoever sees the job can interrupt it.
    if (control_.relays_interrupts()) control_.interrupts().listen();
    long_ = std::make_unique<Long>(control_.page());
    long_->next_survey = now + kShortestSurveyPeriod;
    long_->status = {
        .id = id(),
        .method = method_,
        .state = slices_ > 0 ? run_folder::JobStatus::State::Running : run_folder::JobStatus::State::Starting,
        .since = *since_};
    long_->status.name.set(demangle(stats_.symbol()));
    long_->post();
  } else if (now >= long_->next_renewal) {
    control_.interrupts().renew();
  } else {
    return;
  }
  long_->next_renewal = now + kRenewalPeriod;
}

// Returns what has cancelled the job, if anything has.
std::optional<Canceller> JobWatch::canceller(TimePoint now) const {
  if (const auto who = control_.canceller(cancel_requests_)) return who;
  if (control_.interrupts().cancel_job(control_.page(), interrupts_, long_ ? id_ : 0, stats_.symbol()))
    return Canceller::Interrupt;
  if (!long_) return std::nullopt;
  const auto timeout = control_.timeout();
  if (timeout && slices_ > 0 && long_->status.elapsed(now) >= *timeout) return Canceller::Timeout;
  return std::nullopt;
}

void JobWatch::cancel(Canceller who, TimePoint now) {
  const run_folder::JobStatus& status = long_->status;
  std::string how_far = slices_ > 0 ? "after " + format_duration(status.elapsed(now)) : "before it started";
  if (status.fraction) how_far += fmt::format(", {} done", run_folder::format_percentage(*status.fraction));
  if (status.places[0].share > 0) how_far += ", " + status.places[0].describe();
  if (const auto words = outside_canceller(who)) {
    stats_.on_cancelled();
    log_error("{} cancelled {} {}. The program gets CUDA error {}", *words, status.name.get(), how_far,
              kCancelledError);
  }
  if (run_folder::TraceWriter* writer = control_.trace())
    writer->add(stats_.symbol(),
                {.job = id(), .start = now, .outcome = run_folder::TracedSlice::Outcome::Cancelled});
  control_.count_cancel(who);
  unlist();
}

void JobWatch::update_progress(TimePoint now, Slicer& slicer) {
  run_folder::JobStatus& status = long_->status;
  if (status.slices == slices_) return;
  status.slices = slices_;
  if (const auto survey = slicer.survey()) {
    long_->trend.add(*survey, status.elapsed(now), status);
  } else {
    log_debug("{}: no survey: {}", stats_.symbol(), survey.error().message);
  }
  long_->post();
  long_->next_survey =
      now + std::clamp(kSurveySpacing * (control_.now() - now), kShortestSurveyPeriod, kLongestSurveyPeriod);
}

// Returns whether the job must stay paused. `longhaul pause` sets its flag and then waits until no job is
// busy. A job marks itself busy and then reads the flag, so at least one of the two sees the other.
// The load in is_paused() is too weak for that.
bool JobWatch::obey_pause(TimePoint now, Slicer& slicer) {
  const auto paused = [&] {
    return (control_.run().paused && control_.is_paused()) || (owner_ && owner_->is_paused());
  };
  const bool was_paused = long_ && long_->status.state == run_folder::JobStatus::State::Paused;
  if (was_paused && paused()) return true;
  set_busy(true);
  const bool is_paused = paused();
  if (is_paused && !was_paused) {
    publish_status(now);
    update_progress(now, slicer);
    long_->status.state = run_folder::JobStatus::State::Paused;
    long_->status.paused_at = now;
    long_->post();
  } else if (was_paused && !is_paused) {
    long_->status.state =
        slices_ > 0 ? run_folder::JobStatus::State::Running : run_folder::JobStatus::State::Starting;
    long_->status.since += now - long_->status.paused_at;
    long_->post();
  }
  set_busy(!is_paused);
  return is_paused;
}

void JobWatch::set_busy(bool busy) {
  if (busy == busy_) return;
  busy_ = busy;
  std::atomic<std::uint32_t>& count = control_.page().busy_jobs;
  busy ? ++count : --count;
}

std::uint64_t JobWatch::id() {
  if (id_ == 0) id_ = ++control_.run().last_id;
  return id_;
}

}  // namespace longhaul::runtime
