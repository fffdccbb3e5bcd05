#include "check/runner.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <utility>

#include "base/log.h"
#include "check/journal.h"
#include "control/monitor.h"
#include "platform/file.h"
#include "platform/paths.h"
#include "platform/restart.h"
#include "platform/standard_input.h"
#include "platform/stream_file.h"

namespace longhaul::check {
namespace {

using namespace std::chrono_literals;

// A pipe that stays silent for this long is taken for one that we merely inherited.
constexpr Duration kInputPatience = 2s;
constexpr Duration kInputPollPeriod = 100ms;
constexpr std::uint64_t kLargestInput = std::uint64_t{4} << 30;
// A program that is still running this long after a signal to stop is killed.
constexpr Duration kGrace = 2s;
constexpr std::size_t kBufferBytes = 64 << 10;

std::atomic<bool> interrupted;

tl::unexpected<Error> interruption() { return fail("the check was interrupted, so there is no verdict"); }

std::vector<int> ending_signals() {
  std::vector<int> signals;
  for (const char* name : {"HUP", "QUIT"})
    std::ranges::copy(platform::stop_signals(name).value(), std::back_inserter(signals));
  return signals;
}

// Shows progress as `longhaul run` does, and makes sure that a signal to stop ends the program.
class RunMonitor : public control::Monitor {
 public:
  explicit RunMonitor(const control::Run& run) : Monitor(run, {}) {}

  bool takes(int signal) override {
    if (std::ranges::find(signals_, signal) != signals_.end()) interrupted = true;
    return false;
  }

  bool ends_program() override {
    const auto now = std::chrono::steady_clock::now();
    if (interrupted && !deadline_) deadline_ = now + kGrace;
    return deadline_ && now >= *deadline_;
  }

 private:
  std::vector<int> signals_ = ending_signals();
  std::optional<std::chrono::steady_clock::time_point> deadline_;
};

std::string last_line_of(const std::string& path) {
  constexpr std::size_t kLongest = 400;
  auto file = platform::StreamFile::open(path);
  std::string buffer(kBufferBytes, '\0');
  std::string tail;
  while (const std::size_t count = file ? file->read(buffer.data(), buffer.size()).value_or(0) : 0) {
    tail.append(buffer, 0, count);
    tail.erase(0, tail.size() - std::min(tail.size(), kLongest));
  }
  tail.erase(tail.find_last_not_of("\r\n") + 1);
  return tail.substr(tail.rfind('\n') + 1);
}

const char* name_of(RunKind kind) {
  if (kind == RunKind::Unsliced) return "unsliced";
  return kind == RunKind::Forced ? "sliced, with suspensions forced" : "sliced, at default settings";
}

}  // namespace

Runner::Runner(platform::Command command, run_folder::Settings settings, platform::TemporaryFolder folder)
    : command_(std::move(command)),
      settings_(std::move(settings)),
      folder_(std::move(folder)),
      files_{folder_.path_of("stdin"), folder_.path_of("stderr")} {}

Result<Runner> Runner::create(platform::Command command, run_folder::Settings settings) {
  for (const int signal : ending_signals()) platform::catch_stop_signal(signal, interrupted);
  auto folder = platform::TemporaryFolder::create();
  if (!folder) return tl::unexpected(folder.error());
  Runner runner(std::move(command), std::move(settings), std::move(*folder));
  return platform::append_to_file(runner.files_.input, "").map([&] { return std::move(runner); });
}

bool Runner::was_interrupted() { return interrupted; }

Result<void> Runner::save_input() {
  if (!platform::stdin_is_redirected()) return {};
  std::string buffer(kBufferBytes, '\0');
  std::uint64_t saved = 0;
  for (Duration silence{}; !interrupted;) {
    const auto count = platform::read_stdin(buffer.data(), buffer.size(), kInputPollPeriod);
    if (!count) return tl::unexpected(count.error());
    if (*count == std::size_t{0}) return {};
    if (!*count) {
      if ((silence += kInputPollPeriod) != kInputPatience) continue;
      if (saved == 0) break;
      log_note("waiting for the end of stdin, which every run must get alike");
      continue;
    }
    if ((saved += **count) > kLargestInput)
      return fail("stdin holds over 4 GiB, which is too much to keep for every run; use a smaller input");
    if (auto kept = platform::append_to_file(files_.input, {buffer.data(), **count}); !kept) return kept;
  }
  if (interrupted) return interruption();
  log_note("nothing came on stdin within {}, so every run gets an empty one; to give it input, use < FILE",
           format_duration(kInputPatience));
  return {};
}

platform::Command Runner::command_for(RunKind kind, Purpose purpose, const std::string& run_folder,
                                      const std::string& journal_folder) const {
  run_folder::Settings settings = settings_;
  if (kind == RunKind::Unsliced) settings.slicing.mode = run_folder::Slicing::Mode::Off;
  settings.checked = true;
  settings.forces_suspensions = kind == RunKind::Forced;
  settings.reports = purpose == Purpose::Timed;
  settings.run_folder = run_folder;

  platform::Command command = command_;
  command.redirection = files_;
  command.environment.merge(settings.to_environment());
  command.environment[kJournalVariable] =
      purpose == Purpose::Recorded ? std::optional(journal_folder) : std::nullopt;
  command.environment[kLaunchLimitVariable] = launch_limit_ && kind == RunKind::Unsliced
                                                  ? std::optional(std::to_string(*launch_limit_))
                                                  : std::nullopt;
  return command;
}

Result<FinishedRun> Runner::run(RunKind kind, Purpose purpose) {
  if (interrupted) return interruption();
  log_line("",
           fmt::format("run {}: {}{}", ++count_, name_of(kind), purpose == Purpose::Timed ? ", timed" : ""));
  const auto own = control::OwnRun::create(command_.arguments);
  if (!own) return tl::unexpected(own.error());
  const auto journals = platform::TemporaryFolder::create_in(folder_.path(), "journals-");
  if (!journals) return tl::unexpected(journals.error());

  const auto status = [&] {
    RunMonitor monitor(own->run());
    return platform::run_in_foreground(command_for(kind, purpose, own->run().folder, journals->path()),
                                       &monitor);
  }();
  if (!status) return fail("{}", status.error().message);
  // On Windows only the program hears of Ctrl-C.
  if (status->signal == SIGINT) interrupted = true;
  if (interrupted) return interruption();

  auto run_stats = run_folder::read_stats(platform::join_path(own->run().folder, run_folder::kStatsFolder));
  if (!run_stats) return tl::unexpected(run_stats.error());
  // `longhaul run` does the same with a run that lost work.
  const int exit_code = own->run().page().failed && status->code == 0 ? 1 : status->code;
  return read_recording(journals->path(), exit_code).map([&](Recording recording) {
    return FinishedRun{{exit_code, status->signal},
                       std::move(*run_stats),
                       std::move(recording),
                       last_line_of(files_.errors),
                       !own->run().left_unfinished().empty(),
                       own->run().page().failed};
  });
}

}  // namespace longhaul::check
