#include "runtime/jobs/run_control.h"

#include <algorithm>

#include "base/demangle.h"
#include "base/log.h"
#include "platform/file.h"
#include "platform/paths.h"

namespace longhaul::runtime {
namespace {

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

RunControl::RunControl(const run_folder::Settings& settings, Clock clock)
    : clock_(clock),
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

void RunControl::count_work(TimePoint start, TimePoint end) {
  if (duty_ >= 1) return;
  const std::lock_guard lock(duty_mutex_);
  start = std::max(start, worked_until_);
  if (end <= start) return;
  worked_until_ = end;
  rest_until_ = std::max(rest_until(), start) + std::chrono::ceil<Duration>((end - start) / duty_);
}

}  // namespace longhaul::runtime
