#include "check/check.h"

#include <algorithm>
#include <thread>

#include "base/demangle.h"
#include "base/log.h"
#include "base/text.h"
#include "check/kernel_outcomes.h"

namespace longhaul::check {
namespace {

// After a difference, the unsliced run is repeated up to this many more times.
constexpr int kMostRepeats = 3;
// A program that is seeded with the time repeats itself within one second.
constexpr Duration kPauseBeforeRepeats = std::chrono::milliseconds(1050);
// A kernel is now and then faster sliced, so an unsliced launch must seem this many times shorter than the
// limit.
constexpr int kWatchdogMargin = 2;

// Says why the unsliced program might trip the watchdog, or is empty.
std::string danger_in(const FinishedRun& run, RunKind kind, Duration limit) {
  if (!run.run_stats.incidents.empty()) {
    const run_folder::Incident& incident = run.run_stats.incidents.front();
    return fmt::format(
        "{} {}, so nothing says that it would end within the watchdog's limit of {}. Find the "
        "cause with `longhaul run`",
        short_name(incident.symbol),
        incident.error == 0 ? "was cancelled" : fmt::format("failed with error {}", incident.error),
        format_duration(limit));
  }
  for (const run_folder::StatsRow& row : run.run_stats.rows) {
    const Duration longest(row.counts.longest_launch_ns);
    // Forced suspensions make a launch far longer than it is.
    if (kind == RunKind::Forced || longest * kWatchdogMargin <= limit) continue;
    return fmt::format(
        "a launch of {} takes {}, and the watchdog's limit is {}. Check the program with a "
        "smaller input, whose launches take under {}",
        short_name(row.symbol), format_duration(longest), format_duration(limit),
        format_duration(limit / kWatchdogMargin));
  }
  if (!run.lost_work && !run.left_kernel_running) return "";
  return fmt::format(
      "a kernel did not finish, so nothing says that it would within the watchdog's limit of {}",
      format_duration(limit));
}

class Check {
 public:
  Check(Runner& runner, const Machine& machine, Subject subject)
      : runner_(runner), limit_(machine.watchdog_limit), subject_(subject) {}

  // Makes as many runs as a verdict takes, or stops early with an obstacle.
  Result<void> make_runs() {
    Result<void> made = make_sliced_runs();
    if (!made || !obstacle_.empty()) return made;
    for (int count = 0; made && count < 2; ++count) made = record(RunKind::Unsliced);
    // A timed run has no limit on its launches.
    if (made && !recordings_.unsliced.front().was_held_back) made = time(RunKind::Unsliced, stats_.unsliced);
    return made ? repeat_while_suspect() : made;
  }

  Outcome conclude() {
    Outcome outcome = {.judgement = obstacle_.empty() ? judge(recordings_) : Judgement{.summary = obstacle_},
                       .results = obstacle_.empty() ? count_results(recordings_.unsliced.front()) : 0,
                       .runs = runner_.count(),
                       .kernels = kernel_outcomes(stats_),
                       .times = total_times(stats_)};
    if (subject_ == Subject::BuiltInKernels && obstacle_.empty()) judge_each_kernel(outcome);
    // A report to paste must hold no path.
    const bool may_quote =
        subject_ == Subject::Program || last_words_.find_first_of("/\\") == std::string::npos;
    if (!failure_.empty()) outcome.notes.push_back(failure_ + (may_quote ? last_words_ : ""));
    if (obstacle_.empty()) add_limits(outcome);
    return outcome;
  }

 private:
  Result<FinishedRun> run(RunKind kind, Purpose purpose) {
    auto finished = runner_.run(kind, purpose);
    if (!finished) return finished;
    if (finished->status.code != 0 && failure_.empty()) {
      failure_ =
          fmt::format("In run {}, the program exited with code {}.", runner_.count(), finished->status.code);
      if (!finished->last_words.empty())
        last_words_ = " Its last line on stderr was " + quote(finished->last_words) + ".";
    }
    if (!limit_ || !recordings_.unsliced.empty() || kind == RunKind::Unsliced) return finished;
    if (const std::string danger = danger_in(*finished, kind, *limit_); !danger.empty())
      obstacle_ = fmt::format("The program was not run unsliced, because {}.", danger);
    return finished;
  }

  Result<void> record(RunKind kind) {
    return run(kind, Purpose::Recorded).map([&](FinishedRun finished) {
      if (kind == RunKind::Forced && recordings_.forced.empty())
        stats_.forced = std::move(finished.run_stats.rows);
      recordings_.of(kind).push_back(std::move(finished.recording));
    });
  }

  Result<void> time(RunKind kind, std::vector<run_folder::StatsRow>& rows) {
    return run(kind, Purpose::Timed).map([&](FinishedRun finished) {
      rows = std::move(finished.run_stats.rows);
    });
  }

  // The first two also fill the cache, so that the timed one compiles nothing.
  Result<void> make_sliced_runs() {
    Result<void> made = record(RunKind::Forced);
    if (made && obstacle_.empty()) obstacle_ = why_nothing_was_sliced(stats_.forced);
    if (made && obstacle_.empty()) made = record(RunKind::Default);
    if (made && obstacle_.empty()) made = time(RunKind::Default, stats_.by_default);
    // A run that failed may have stopped short of the program's longest kernel.
    if (made && obstacle_.empty() && limit_ && !failure_.empty())
      runner_.limit_unsliced_launches(recordings_.by_default.front().most_launches);
    return made;
  }

  // Returns the runs that might clear up a difference, or none.
  std::vector<RunKind> further_runs() const {
    std::set<RunKind> kinds = runs_to_settle(recordings_);
    if (subject_ == Subject::BuiltInKernels) {
      for (const auto& [symbol, kernel] : recordings_.unsliced.front().kernels)
        kinds.merge(runs_to_settle(recordings_.after(symbol)));
    }
    return {kinds.begin(), kinds.end()};
  }

  Result<void> repeat_while_suspect() {
    for (int repeat = 0; repeat < kMostRepeats; ++repeat) {
      const std::vector<RunKind> kinds = further_runs();
      if (kinds.empty()) break;
      if (repeat == 0) {
        log_note("a result differs, so more runs will tell whether the program repeats itself");
        std::this_thread::sleep_for(kPauseBeforeRepeats);
      }
      for (const RunKind kind : kinds) {
        if (auto made = record(kind); !made) return made;
      }
    }
    return {};
  }

  void judge_each_kernel(Outcome& outcome) const {
    for (KernelOutcome& kernel : outcome.kernels) {
      const Judgement own = judge(recordings_.after(kernel.symbol));
      kernel.verdict = kernel.unsliced_because.empty() ? own.verdict : CheckVerdict::None;
      // A kernel before it that does not repeat itself must not hide it.
      if (kernel.verdict == CheckVerdict::Different && outcome.judgement.verdict != CheckVerdict::Different)
        outcome.judgement = own;
    }
  }

  // Says what the verdict does not cover.
  void add_limits(Outcome& outcome) {
    std::set<std::string> gaps;
    for (const RunKind kind : {RunKind::Forced, RunKind::Default, RunKind::Unsliced})
      gaps.merge(recordings_.of(kind).front().gaps);
    std::ranges::copy(gaps, std::back_inserter(outcome.notes));
    std::ranges::move(untested_slicing(stats_.forced), std::back_inserter(outcome.notes));
  }

  Runner& runner_;
  std::optional<Duration> limit_;
  Subject subject_;
  Recordings recordings_;
  AllStats stats_;
  std::string obstacle_;  // Why there can be no verdict.
  std::string failure_;   // About the first run that did not exit 0.
  std::string last_words_;
};

}  // namespace

Result<Outcome> check_program(Runner& runner, const Machine& machine, Subject subject) {
  Check check(runner, machine, subject);
  return check.make_runs().map([&] { return check.conclude(); });
}

}  // namespace longhaul::check
