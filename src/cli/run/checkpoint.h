// The side of `run --checkpoint` that stays outside the program: it checks the folder first, has the program
// supervised, and marks the end.
#pragma once

#include <optional>
#include <string>

#include "checkpoint/channel.h"
#include "checkpoint/summary.h"
#include "cli/commands.h"
#include "control/runs.h"
#include "platform/file_lock.h"
#include "platform/process.h"
#include "store/checkpoint_file.h"

namespace longhaul::cli {

class CheckpointedRun {
 public:
  using Outcome = tl::expected<platform::ExitStatus, platform::StartError>;

  // Empty if no option asks for checkpoints. `program` is its file.
  static Result<std::optional<CheckpointedRun>> open(const RunArguments& arguments,
                                                     const std::string& program);

  // In place of run_in_foreground(). The exit code is 75 if the same command will carry on, and 74 if the
  // run was stopped and it will not.
  Outcome run(platform::Command command, const control::Run& run, platform::ChildMonitor& monitor);
  bool has_stopped() const { return phase_ == checkpoint::Phase::Stopped; }
  bool has_failed() const { return phase_ == checkpoint::Phase::Failed; }
  // With the exit code that the run is about to have.
  void conclude(int exit_code) const;

 private:
  explicit CheckpointedRun(const RunArguments& arguments) : arguments_(&arguments) {}
  Result<void> read_options();
  Result<void> check_folder(const std::string& program);
  Result<void> start_afresh() const;
  Result<void> remove_side_files() const;
  Result<void> make_repeatable(platform::Command& command);
  void fill_channel(checkpoint::CheckpointChannel& channel) const;
  Outcome run_once(platform::Command command, const control::Run& run, platform::ChildMonitor& monitor,
                   bool stops_early);

  const RunArguments* arguments_;
  std::optional<platform::TemporaryFolder> temporary_;
  std::string folder_;
  Duration interval_ = std::chrono::minutes(5);
  Duration rehearse_after_ = std::chrono::seconds(20);
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  std::uint64_t journal_cap_ = std::uint64_t{1} << 40;
  std::vector<int> signals_;
  int save_on_ = 0;

  std::optional<platform::FileLock> lock_;
  store::CheckpointLabel label_;
  std::string saved_identity_;  // This is that of the folder's checkpoint, which the program may replace.
  std::optional<checkpoint::Summary> saved_;
  bool may_fix_addresses_ = false;
  bool has_fixed_addresses_ = false;

  checkpoint::Phase phase_ = checkpoint::Phase::Unclaimed;
  checkpoint::Repetition repetition_ = checkpoint::Repetition::Unknown;
  bool was_asked_to_stop_ = false;
  bool was_stopped_uncovered_ = false;
  Duration elapsed_{};
  std::string command_;
};

}  // namespace longhaul::cli
