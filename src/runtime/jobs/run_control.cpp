#include "runtime/jobs/run_control.h"

#include <algorithm>
#include <utility>

#include "base/demangle.h"
#include "base/log.h"
#include "platform/file.h"
#include "platform/paths.h"

namespace longhaul::runtime {
namespace {

// After a longer gap between two samples, the background thread has been parked.
constexpr Duration kLongestSamplingGap = std::chrono::milliseconds(40);
// A stopped run is killed if a process goes on launching for this long after its first refusal.
constexpr Duration kTimeToHeedStop = std::chrono::seconds(2);
constexpr Duration kFolderCheckPeriod = std::chrono::milliseconds(100);

// Lists a long unsliced launch, and adds it to the trace when it ends.
class UnslicedListing : public Listing {
 public:
  UnslicedListing(RunControl& control, const run_folder::KernelStats& stats)
      : Listing(control.page()), control_(control), stats_(stats) {}

  ~UnslicedListing() override {
    if (run_folder::TraceWriter* trace = control_.trace()) {
      trace->add(stats_.symbol(), {.job = status.id,
                                   .start = status.since,
                                   .time = status.elapsed(control_.now()),
                                   .outcome = run_folder::TracedSlice::Outcome::NotSliced});
    }
  }

 private:
  RunControl& control_;
  const run_folder::KernelStats& stats_;
};

}  // namespace

std::optional<std::string_view> outside_canceller(Canceller who) {
  switch (who) {
    case Canceller::Command:
      return "`longhaul cancel`";
    case Canceller::Interrupt:
      return "an interrupt";
    case Canceller::Timeout:
      return "--timeout";
    case Canceller::TimeLimit:
      return "--time-limit";
    case Canceller::Deadline:
    case Canceller::Program:
      break;
  }
  return std::nullopt;
}

RunControl::RunControl(const run_folder::Settings& settings, Clock clock)
    : folder_(settings.run_folder),
      clock_(clock),
      timeout_(settings.timeout),
      duty_(settings.duty),
      relays_interrupts_(settings.relays_interrupts),
      interrupts_(settings.first_interrupt_cancels) {
  const std::string& folder = settings.run_folder;
  if (folder.empty()) return;
  run_ = &run_folder::own_run_page();
  // The folder may have been removed, or this process may have started after the run ended.
  if (!platform::file_info(platform::join_path(folder, run_folder::kStatusFolder))) return;
  if (const auto shared = share_page(folder); !shared)
    log_warning("this process cannot be watched or cancelled: {}", shared.error().message);
  if (settings.trace) trace_.emplace(platform::join_path(folder, run_folder::kTraceFolder), *run_);
}

Result<void> RunControl::share_page(const std::string& folder) {
  auto page =
      platform::SharedFile::create(fmt::format("{}/{}/XXXXXX", folder, run_folder::kStatusFolder),
                                   {reinterpret_cast<const char*>(page_), sizeof(run_folder::StatusPage)});
  if (!page) return tl::unexpected(page.error());
  page_ = static_cast<run_folder::StatusPage*>(page_file_.emplace(std::move(*page)).data());
  own_page_.reset();
  return {};
}

// Where there is a `longhaul run`, it watches the folder, which its processes may be unable to see.
bool RunControl::stays_paused() const {
  if (!run_->is_unsupervised || now() < next_folder_check_.load()) return true;
  next_folder_check_ = now() + kFolderCheckPeriod;
  run_folder::resume_if_out_of_reach(*run_, folder_);
  return run_->paused;
}

std::unique_ptr<Listing> RunControl::list_unsliced(const run_folder::KernelStats& stats, TimePoint since) {
  auto listing = std::make_unique<UnslicedListing>(*this, stats);
  run_folder::JobStatus& status = listing->status;
  status = {.id = ++run_->last_id, .state = run_folder::JobStatus::State::Running, .since = since};
  status.name.set(demangle(stats.symbol()));
  status.explanation.set(stats.refusal() ? stats.explanation()
                                         : "it is too short to need it, and should end soon");
  listing->post();
  return listing;
}

std::optional<Canceller> RunControl::canceller(std::uint32_t requests) const {
  using Stop = run_folder::RunPage::Stop;
  if (const Stop stop = run_->stop.load(std::memory_order_relaxed); stop != Stop::None)
    return stop == Stop::TimeLimit ? Canceller::TimeLimit : Canceller::Command;
  if (page_->cancel_requests.load(std::memory_order_relaxed) != requests)
    return interrupt_request_ > requests ? Canceller::Interrupt : requester();
  const TimePoint deadline = deadline_.load(std::memory_order_relaxed);
  if (deadline != TimePoint::max() && now() >= deadline) return Canceller::Deadline;
  return std::nullopt;
}

Canceller RunControl::requester() const {
  const std::uint32_t own = own_request_;
  if (own == 0 || page_->cancel_requests > own) return Canceller::Command;
  return own == interrupt_request_ ? Canceller::Interrupt : Canceller::Program;
}

void RunControl::count_cancel(Canceller who) {
  last_canceller_ = who;
  page_->refuses_next_launch = false;
  ++page_->cancelled_jobs;
}

// A cancelled job does not start the time, because the program may hear of that only much later.
void RunControl::count_refusal(Canceller who) {
  count_cancel(who);
  if (run_->stop == run_folder::RunPage::Stop::None) return;
  TimePoint first = TimePoint::max();
  if (!first_refusal_.compare_exchange_strong(first, now()) && now() - first >= kTimeToHeedStop)
    run_->ignores_stop = true;
}

void RunControl::cancel(bool for_interrupt) {
  const std::uint32_t request = page_->cancel_requests + 1;
  if (for_interrupt) interrupt_request_ = request;
  own_request_ = request;
  page_->cancel_jobs_or_next_launch();
}

void RunControl::set_duty(double duty) {
  const std::lock_guard lock(duty_mutex_);
  if (duty_.exchange(duty) < duty) rest_until_ = owed_until_ = TimePoint();
}

void RunControl::sample_business(TimePoint now, bool is_busy) {
  const Duration gap = now - std::exchange(sampled_, now);
  if (const bool was_busy = std::exchange(was_busy_, is_busy);
      is_busy && (was_busy || gap < kLongestSamplingGap))
    run_->busy_ns.fetch_add(static_cast<std::uint64_t>(gap.count()), std::memory_order_relaxed);
}

void RunControl::count_launch_time(TimePoint launched, Duration time) {
  const std::lock_guard lock(duty_mutex_);
  if (duty() < 1) owed_until_ = std::max(owed_until(), launched) + std::chrono::ceil<Duration>(time / duty());
}

void RunControl::count_work(TimePoint start, TimePoint end) {
  if (duty() >= 1) return;
  const std::lock_guard lock(duty_mutex_);
  start = std::max(start, worked_until_);
  if (end <= start) return;
  worked_until_ = end;
  rest_until_ = owed_until_ =
      std::max(owed_until(), start) + std::chrono::ceil<Duration>((end - start) / duty());
}

}  // namespace longhaul::runtime
