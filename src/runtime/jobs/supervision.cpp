#include "runtime/jobs/supervision.h"

#include <algorithm>

#include "base/demangle.h"
#include "base/log.h"
#include "platform/file.h"
#include "platform/paths.h"

namespace longhaul::runtime {
namespace {

class UnslicedListing : public Listing {
 public:
  UnslicedListing(Supervision& supervision, const Tally& tally)
      : Listing(supervision.board()), supervision_(supervision), tally_(tally) {}

  ~UnslicedListing() override {
    if (TraceWriter* trace = supervision_.trace()) {
      trace->add(tally_.symbol(), {.job = notice.id,
                                   .start = notice.since,
                                   .time = notice.elapsed(supervision_.now()),
                                   .outcome = TracedSlice::Outcome::NotSliced});
    }
  }

 private:
  Supervision& supervision_;
  const Tally& tally_;
};

}  // namespace

Supervision::Supervision(const Settings& settings, Clock clock)
    : clock_(clock),
      timeout_(settings.timeout),
      duty_(settings.duty),
      relays_interrupts_(settings.relays_interrupts) {
  const std::string& folder = settings.run_folder;
  // A process that the program left behind may start after the run has ended.
  if (folder.empty() || !platform::file_info(folder)) return;
  if (const auto joined = join_run(folder); !joined) {
    log_warning("this process cannot be watched, paused or cancelled: {}", joined.error().message);
  } else if (settings.trace) {
    trace_.emplace(platform::join_path(folder, kTraceFolder), *run_);
  }
}

Result<void> Supervision::join_run(const std::string& folder) {
  auto run = platform::SharedFile::open(platform::join_path(folder, kRunBoardFile), sizeof(RunBoard));
  if (!run) return tl::unexpected(run.error());
  if (static_cast<RunBoard*>(run->data())->version != kBoardVersion)
    return fail("another version of longhaul started the run");
  auto board = platform::SharedFile::create(fmt::format("{}/{}/XXXXXX", folder, kBoardsFolder),
                                            {reinterpret_cast<const char*>(board_), sizeof(Board)});
  if (!board) return tl::unexpected(board.error());
  run_ = static_cast<RunBoard*>(run_file_.emplace(std::move(*run)).data());
  board_ = static_cast<Board*>(board_file_.emplace(std::move(*board)).data());
  own_board_.reset();
  return {};
}

std::unique_ptr<Listing> Supervision::list_unsliced(const Tally& tally, TimePoint since) {
  auto listing = std::make_unique<UnslicedListing>(*this, tally);
  Notice& notice = listing->notice;
  notice = {.id = ++run_->last_id, .sliced = false, .state = Notice::State::Running, .since = since};
  notice.name.set(demangle(tally.symbol()));
  notice.explanation.set(tally.refusal() ? tally.explanation()
                                         : "it is too short to need it, and should end soon");
  listing->post();
  return listing;
}

void Supervision::count_work(TimePoint start, TimePoint end) {
  if (duty_ >= 1) return;
  const std::lock_guard lock(duty_mutex_);
  start = std::max(start, worked_until_);
  if (end <= start) return;
  worked_until_ = end;
  rest_until_ = std::max(rest_until(), start) + std::chrono::ceil<Duration>((end - start) / duty_);
}

}  // namespace longhaul::runtime
