// This user's runs, as another process sees them. run_folder/status_page.h describes a run's folder.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "control/progress.h"
#include "platform/shared_file.h"
#include "platform/temporary_folder.h"
#include "run_folder/status_page.h"

namespace longhaul::control {

// One of the program's processes that uses CUDA.
struct Process {
  run_folder::StatusPage& page() const { return *static_cast<run_folder::StatusPage*>(file.data()); }
  bool is_alive() const { return file.holder().has_value(); }

  int id = 0;
  platform::SharedFile file;
};

struct LongKernel {
  int process = 0;
  Duration elapsed{};
  run_folder::JobStatus status;
};

// Oldest first.
std::vector<LongKernel> long_kernels(const std::vector<Process>& processes);
std::vector<LongKernel> long_kernels(int process, const run_folder::StatusPage& page);

// What `status` shows of one run.
struct RunStatus {
  int id = 0;
  std::string command;
  RunProgress progress;
  std::vector<LongKernel> kernels;
  std::uint32_t held_launches = 0;
};

// A job that is yet to end a slice, beside a kernel that is not sliced, may be waiting behind that one.
bool may_be_queued(const LongKernel& kernel, const std::vector<LongKernel>& all);

struct Run {
  run_folder::RunPage& page() const { return *static_cast<run_folder::RunPage*>(file.data()); }
  // Those that live now. It removes the status pages of those that ended with no kernel in flight.
  std::vector<Process> processes() const;
  RunProgress progress() const { return read_progress(page(), folder, steady_now()); }
  // The kernels that were in flight when their process ended.
  std::vector<run_folder::JobStatus> left_unfinished() const;

  RunStatus status() const;

  // Of `longhaul run`. If that was killed, of a process that outlived it.
  int id = 0;
  std::string folder;
  platform::SharedFile file;
};

// By id. It removes what killed runs left behind, and leaves out the runs of other versions of longhaul.
std::vector<Run> find_runs();

// The folder of the run that this process is making. It goes with the object.
class OwnRun {
 public:
  // If no runtime folder is usable, it warns, and the run has a folder that `status` cannot find, or none.
  // Pass `must_outlast_login` if the folder's files are needed when the program has ended.
  static Result<OwnRun> create(const std::vector<std::string>& command, bool must_outlast_login = false);

  const Run& run() const { return run_; }
  // This is for an object that is never destroyed.
  void remove_folder() const {
    if (folder_) platform::remove_folder(folder_->path());
  }

 private:
  OwnRun(std::optional<platform::TemporaryFolder> folder, Run run)
      : folder_(std::move(folder)), run_(std::move(run)) {}
  static Result<OwnRun> create_in(platform::TemporaryFolder folder, std::string_view page);

  std::optional<platform::TemporaryFolder>
      folder_;  // Goes last: Windows cannot remove a file that is mapped.
  Run run_;
};

}  // namespace longhaul::control
