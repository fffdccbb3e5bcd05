#include "runtime/jobs/job_watch.h"

#include <algorithm>

#include "base/demangle.h"
#include "base/log.h"
#include "runtime/jobs/job_owner.h"
#include "runtime/jobs/supervision.h"
#include "runtime/jobs/trend.h"

namespace longhaul::runtime {
namespace {

// A job is long once it has needed a second slice, or this much time.
constexpr Duration kLongJob = std::chrono::milliseconds(10);
// A slice that is seen to end this late means that the process was stopped, which is not the job's time.
constexpr Duration kLongAbsence = std::chrono::seconds(1);
// How soon a new signal handler is noticed.
constexpr Duration kAttentionPeriod = std::chrono::milliseconds(1);

// The device is idle during a survey, so they come no oftener than keeps that under 0.5%.
constexpr int kSurveySpacing = 200;
constexpr Duration kShortestSurveyPeriod = std::chrono::milliseconds(100);
constexpr Duration kLongestSurveyPeriod = std::chrono::seconds(1);

}  // namespace

struct JobWatch::Long : Listing {
  using Listing::Listing;

  TrendFinder trend;
  TimePoint next_survey;
  TimePoint next_renewal;
};

JobWatch::JobWatch(Supervision& supervision, Tally& tally, JobOwner* owner)
    : supervision_(supervision),
      tally_(tally),
      owner_(owner),
      cancel_requests_(supervision.board().cancel_requests.load(std::memory_order_relaxed)),
      interrupts_(platform::Interrupts::count()) {}

JobWatch::~JobWatch() {
  unlist();
  set_busy(false);
}

void JobWatch::unlist() {
  if (long_ && supervision_.relays_interrupts()) supervision_.interrupts().stop_listening();
  long_.reset();
}

bool JobWatch::may_chain() const { return !owner_ && !supervision_.holds_launches() && !canceller({}); }

JobWatch::Verdict JobWatch::before_slice(TimePoint now, Surveyor& surveyor) {
  const Verdict verdict = decide(now, surveyor);
  if (!owner_) return verdict;
  if (long_ && owner_->wants_survey(now)) look(now, surveyor);
  return owner_->before_slice(verdict, long_ ? &long_->notice : nullptr, now);
}

JobWatch::Verdict JobWatch::decide(TimePoint now, Surveyor& surveyor) {
  chained_ = false;
  if (!since_) since_ = now;
  if (slices_ > 0 || long_ || now - *since_ > kLongJob) attend(now);
  if (const auto who = canceller(now)) {
    attend(now);
    look(now, surveyor);
    cancel(*who, now);
    return Verdict::Cancel;
  }
  if (obey_pause(now, surveyor)) return Verdict::Wait;
  if (long_ && now >= long_->next_survey) look(now, surveyor);
  return now < supervision_.rest_until() ? Verdict::Wait : Verdict::Go;
}

void JobWatch::during_slice(TimePoint now) {
  set_busy(true);
  if (!since_) since_ = now;
  if (now - *since_ > kLongJob) attend(now);
}

void JobWatch::after_slice(const SliceEnded& slice, TimePoint launched, TimePoint now) {
  if (owner_) owner_->after_slice(slice);
  // The first slice may have waited behind other work, which is not the job's time.
  TimePoint start = std::max(launched, now - slice.time);
  if (slices_++ == 0) since_ = start - earlier_;
  supervision_.count_work(start, now);
  if (long_ && slices_ == 1) {
    long_->notice.since = start - earlier_;
    long_->notice.state = Notice::State::Running;
    long_->post();
  } else if (long_ && start - launched > kLongAbsence) {
    long_->notice.since += start - launched;
    long_->post();
  }
  if (!supervision_.trace()) return;
  const Duration time = now - start;
  if (chained_ && slice.last && !long_) start = supervision_.trace()->place_in_chain(launched, start, time);
  trace(slice, start, start + time, false);
}

void JobWatch::after_fault(const SliceEnded& slice, TimePoint launched, int error,
                           std::uint64_t later_suspects) {
  tally_.on_fault(error, slice.time, later_suspects);
  if (owner_) owner_->after_fault(error);
  if (supervision_.trace()) trace(slice, launched, launched + slice.time, true);
}

void JobWatch::trace(const SliceEnded& slice, TimePoint start, TimePoint end, bool faulted) {
  using Outcome = TracedSlice::Outcome;
  const Outcome outcome = slice.last ? Outcome::Finished : Outcome::Suspended;
  supervision_.trace()->add(tally_.symbol(), {.job = id(),
                                              .start = start,
                                              .time = end - start,
                                              .suspensions = static_cast<std::uint32_t>(slice.suspensions),
                                              .blocks = slice.blocks,
                                              .outcome = faulted ? Outcome::Faulted : outcome});
}

void JobWatch::attend(TimePoint now) {
  if (!long_) {
    // Before the notice, so that whoever sees the job can interrupt it.
    if (supervision_.relays_interrupts()) supervision_.interrupts().listen();
    long_ = std::make_unique<Long>(supervision_.board());
    long_->next_survey = now + kShortestSurveyPeriod;
    long_->notice = {.id = id(),
                     .state = slices_ > 0 ? Notice::State::Running : Notice::State::Starting,
                     .since = *since_};
    long_->notice.name.set(demangle(tally_.symbol()));
    long_->post();
  } else if (now >= long_->next_renewal) {
    supervision_.interrupts().renew();
  } else {
    return;
  }
  long_->next_renewal = now + kAttentionPeriod;
}

std::optional<std::string_view> JobWatch::canceller(TimePoint now) const {
  const Board& board = supervision_.board();
  if (board.cancel_requests.load(std::memory_order_relaxed) != cancel_requests_) return "`longhaul cancel`";
  if (platform::Interrupts::count() != interrupts_) return "an interrupt";
  if (!long_) return std::nullopt;
  // A program that waits for the signal runs no handler, so only `run` sees it.
  if (board.interrupted_through >= id_ && platform::Interrupts::have_default_action()) return "an interrupt";
  const auto timeout = supervision_.timeout();
  if (timeout && slices_ > 0 && long_->notice.elapsed(now) >= *timeout) return "--timeout";
  return std::nullopt;
}

void JobWatch::cancel(std::string_view canceller, TimePoint now) {
  const Notice& notice = long_->notice;
  std::string how_far = slices_ > 0 ? "after " + format_duration(notice.elapsed(now)) : "before it started";
  if (notice.fraction) how_far += fmt::format(", {} done", format_percentage(*notice.fraction));
  if (notice.places[0].share > 0) how_far += ", " + notice.places[0].describe();
  tally_.on_cancelled();
  log_error("{} cancelled {} {}. The program gets CUDA error {}", canceller, notice.name.get(), how_far,
            kCancelledError);
  if (TraceWriter* writer = supervision_.trace())
    writer->add(tally_.symbol(), {.job = id(), .start = now, .outcome = TracedSlice::Outcome::Cancelled});
  ++supervision_.board().cancelled_jobs;
  unlist();
}

void JobWatch::look(TimePoint now, Surveyor& surveyor) {
  Notice& notice = long_->notice;
  if (notice.slices == slices_) return;
  notice.slices = slices_;
  if (const auto survey = surveyor.survey()) {
    long_->trend.add(*survey, notice.elapsed(now), notice);
  } else {
    log_debug("{}: no survey: {}", tally_.symbol(), survey.error().message);
  }
  long_->post();
  long_->next_survey = now + std::clamp(kSurveySpacing * (supervision_.now() - now), kShortestSurveyPeriod,
                                        kLongestSurveyPeriod);
}

// `pause` sets its flag and then waits until no job is busy. A job turns busy and then reads the flag, so one
// of the two sees the other.
bool JobWatch::obey_pause(TimePoint now, Surveyor& surveyor) {
  const auto paused = [&] { return supervision_.run().paused || (owner_ && owner_->is_paused()); };
  const bool was_paused = long_ && long_->notice.state == Notice::State::Paused;
  if (was_paused && paused()) return true;
  set_busy(true);
  const bool is_paused = paused();
  if (is_paused && !was_paused) {
    attend(now);
    look(now, surveyor);
    long_->notice.state = Notice::State::Paused;
    long_->notice.paused_at = now;
    long_->post();
  } else if (was_paused && !is_paused) {
    long_->notice.state = slices_ > 0 ? Notice::State::Running : Notice::State::Starting;
    long_->notice.since += now - long_->notice.paused_at;
    long_->post();
  }
  set_busy(!is_paused);
  return is_paused;
}

void JobWatch::set_busy(bool busy) {
  if (busy == busy_) return;
  busy_ = busy;
  std::atomic<std::uint32_t>& count = supervision_.board().busy_jobs;
  busy ? ++count : --count;
}

std::uint64_t JobWatch::id() {
  if (id_ == 0) id_ = ++supervision_.run().last_id;
  return id_;
}

}  // namespace longhaul::runtime
