// Starts one run of the program after another, each with the same stdin, and gathers what each leaves.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "check/comparison.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"
#include "run_folder/run_stats.h"
#include "run_folder/settings.h"

namespace longhaul::check {

struct FinishedRun {
  platform::ExitStatus status;
  run_folder::StatsContents run_stats;
  Recording recording;     // Empty for a timed run.
  std::string last_words;  // The last line of its stderr.
  bool left_kernel_running = false;
  bool lost_work = false;  // A kernel was cancelled or stopped halfway, or a held call failed.
};

// A timed run records nothing, and a recorded run times only what `longhaul run` does.
enum class Purpose : std::uint8_t { Recorded, Timed };

// From its making on, a signal that would end this process ends only the run, and fails every later call.
class Runner {
 public:
  // `command` is ready to run under longhaul's hooks. `settings` are those of a default run.
  static Result<Runner> create(platform::Command command, run_folder::Settings settings);
  static bool was_interrupted();

  // Reads our stdin to its end, for the runs to come. Without this call theirs is empty.
  Result<void> save_input();
  // Later unsliced runs that are recorded may launch only this many kernels in each process.
  void limit_unsliced_launches(std::uint64_t most) { launch_limit_ = most; }

  Result<FinishedRun> run(RunKind kind, Purpose purpose);
  int count() const { return count_; }

 private:
  Runner(platform::Command command, run_folder::Settings settings, platform::TemporaryFolder folder);
  platform::Command command_for(RunKind kind, Purpose purpose, const std::string& run_folder,
                                const std::string& journal_folder) const;

  platform::Command command_;
  run_folder::Settings settings_;
  platform::TemporaryFolder folder_;
  platform::Redirection files_;
  std::optional<std::uint64_t> launch_limit_;
  int count_ = 0;
};

}  // namespace longhaul::check
