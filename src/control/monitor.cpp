#include "control/monitor.h"

#include <algorithm>

#include "base/text.h"
#include "control/json.h"
#include "control/wording.h"
#include "platform/environment.h"

namespace longhaul::control {
namespace {

using Style = ProgressOptions::Style;

constexpr Duration kWorthShowing = std::chrono::seconds(1);
constexpr Duration kPlainHeartbeat = std::chrono::seconds(60);
constexpr Duration kJsonHeartbeat = std::chrono::seconds(1);
constexpr Duration kShortestLookPeriod = std::chrono::milliseconds(1);
constexpr Duration kLongestLookPeriod = std::chrono::milliseconds(100);
constexpr Duration kReadingPeriod = std::chrono::milliseconds(500);
// The whole run is shown once it has made this many launches, until it has made none for this long.
constexpr std::uint64_t kLaunchesWorthShowing = 8;
constexpr Duration kLongestIdleShown = std::chrono::seconds(10);
// After --time-limit the program has this long to end, and after a cancel its launches have this long.
constexpr Duration kTimeToEnd = std::chrono::seconds(10);

}  // namespace

Monitor::Monitor(const Run& run, ProgressOptions options)
    : run_(run),
      options_(options),
      on_terminal_(platform::stderr_is_terminal()),
      heartbeat_(options.heartbeat.value_or(options.style == Style::Json ? kJsonHeartbeat : kPlainHeartbeat)),
      footer_(platform::get_environment("NO_COLOR").value_or("").empty()) {
  if (options_.style == Style::Auto && !platform::terminal_obeys_escapes()) options_.style = Style::Plain;
}

Duration Monitor::update_progress() {
  const TimePoint now = steady_now();
  if (options_.time_limit && now - run_.page().started >= options_.time_limit) {
    run_.page().stop = run_folder::RunPage::Stop::TimeLimit;
    run_.page().paused = false;
  }
  run_folder::resume_if_out_of_reach(run_.page(), run_.folder);
  follow_progress(now);
  const std::vector<LongKernel> all = long_kernels(run_.processes());
  warn_of_timeouts(all);
  std::vector<LongKernel> shown;
  for (const LongKernel& kernel : all) {
    const bool is_paused = kernel.status.state == run_folder::JobStatus::State::Paused;
    if ((is_paused || kernel.elapsed >= std::min(kWorthShowing, heartbeat_)) && !may_be_queued(kernel, all))
      shown.push_back(kernel);
  }
  if (options_.style == Style::Auto) {
    draw(shown);
  } else if (options_.style != Style::None &&
             (!shown.empty() || (options_.style == Style::Plain && shows_whole_run(now)))) {
    beat(shown);
  }
  return std::clamp(heartbeat_ / 4, kShortestLookPeriod, kLongestLookPeriod);
}

// The progress is read even if it is not shown, so that `longhaul status` has recent rates.
void Monitor::follow_progress(TimePoint now) {
  if (now < next_reading_ && progress_.is_paused == run_.page().paused) return;
  next_reading_ = now + std::min(kReadingPeriod, std::max(heartbeat_, kLongestLookPeriod));
  const std::uint64_t earlier = progress_.launches;
  progress_ = run_.progress();
  if (progress_.launches > earlier) last_launch_ = now;
}

bool Monitor::shows_whole_run(TimePoint now) const {
  return progress_.launches >= kLaunchesWorthShowing &&
         progress_.elapsed >= std::min(kWorthShowing, heartbeat_) &&
         (progress_.is_paused || progress_.busy_share > 0 || now - last_launch_ < kLongestIdleShown);
}

bool Monitor::ends_program() {
  using Stop = run_folder::RunPage::Stop;
  const Stop stop = run_.page().stop;
  if (stop == Stop::None || has_ended_program_) return has_ended_program_;
  const TimePoint now = steady_now();
  if (!stopped_) stopped_ = now;
  const bool goes_on = run_.page().ignores_stop;
  const auto uses_gpu = [](const Process& process) { return process.page().timed_launches > 0; };
  const bool is_late = now - *stopped_ >= kTimeToEnd &&
                       (stop == Stop::TimeLimit || std::ranges::any_of(run_.processes(), uses_gpu));
  has_ended_program_ = goes_on || is_late;
  if (has_ended_program_) {
    run_.page().failed = true;
    const std::string why =
        goes_on ? "goes on launching kernels in spite of its errors"
                : fmt::format("is still at work {} after the run was stopped", format_duration(kTimeToEnd));
    platform::try_write_to_stderr(fmt::format("longhaul: the program {}, so it is killed\n", why));
  }
  return has_ended_program_;
}

void Monitor::draw(const std::vector<LongKernel>& kernels) {
  if ((kernels.empty() && !shows_whole_run(steady_now())) || !platform::terminal_is_free()) {
    footer_.hide();
    return;
  }
  const platform::TerminalSize size = platform::terminal_size();
  const std::size_t columns = static_cast<std::size_t>(size.columns) - 1;
  footer_.show(kernels.empty() ? progress_line(progress_, columns) : progress_line(kernels, columns), size);
}

void Monitor::beat(const std::vector<LongKernel>& kernels) {
  const auto now = std::chrono::steady_clock::now();
  const Duration elapsed = kernels.empty() ? progress_.elapsed : kernels.front().elapsed;
  if (!next_beat_) next_beat_ = on_terminal_ ? now : now - elapsed + heartbeat_;
  if (now < *next_beat_) return;
  // In a file we can see that the program is in the middle of a line, and wait for its end.
  if (platform::stderr_ends_mid_line()) return;
  if (kernels.empty()) platform::try_write_to_stderr(fmt::format("longhaul: {}\n", describe_run(progress_)));
  for (const LongKernel& kernel : kernels) {
    platform::try_write_to_stderr(options_.style == Style::Json
                                      ? progress_json(kernel)
                                      : fmt::format("longhaul: {}: {}\n", printable(kernel.status.name.get()),
                                                    describe_progress(kernel)));
  }
  *next_beat_ += (1 + (now - *next_beat_) / heartbeat_) * heartbeat_;
}

void Monitor::warn_of_timeouts(const std::vector<LongKernel>& kernels) {
  for (const LongKernel& kernel : kernels) {
    if (kernel.status.method || !options_.timeout || kernel.elapsed < options_.timeout) continue;
    const std::string name = kernel.status.name.get();
    if (warned_.contains(name)) continue;
    const std::string warning =
        fmt::format("--timeout {} cannot cancel {}, which is not sliced: {}",
                    format_duration(*options_.timeout), name, kernel.status.explanation.get());
    if (platform::try_write_to_stderr(fmt::format("longhaul: warning: {}\n", printable(warning))))
      warned_.insert(name);
  }
}

void Monitor::on_interrupt(const std::function<bool(int)>& reached) {
  for (const Process& process : run_.processes()) {
    if (!reached(process.id)) continue;
    run_folder::StatusPage& page = process.page();
    page.interrupted_twice_through = page.interrupted_through.exchange(run_.page().last_id);
  }
}

}  // namespace longhaul::control
