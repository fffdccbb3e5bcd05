// A folder that keeps a job's newest checkpoint and the one before. Whenever the process or the machine dies,
// the last save() that succeeded can be read.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/duration.h"
#include "base/result.h"
#include "platform/file_lock.h"
#include "store/checkpoint_file.h"

namespace longhaul::store {

struct FoundCheckpoint {
  CheckpointReader reader;  // At the first record after the label. The whole file has been checked.
  std::string warning;      // Says why, if the newest was passed over.
};

// The newest sound checkpoint, of any job. Empty when there is none, and an error when all are damaged or one
// cannot be judged. It takes no lock and changes nothing.
Result<std::optional<FoundCheckpoint>> find_checkpoint(const std::string& folder);

// Removes the folder's checkpoints, whatever job they are of. Nobody may be saving there.
Result<void> remove_checkpoints(const std::string& folder);

// Creates the folder, and takes a lock in it. Waits up to `patience` for another holder.
Result<platform::FileLock> hold_folder(const std::string& folder, std::string_view lock_name,
                                       Duration patience);

// One thread at a time may use it.
class CheckpointStore {
 public:
  // Creates the folder, and holds it until the object goes or the process ends. Waits up to `patience` for
  // another holder, since a process that was killed takes a moment to end. Fails, with nothing changed, where
  // find_checkpoint() does or the checkpoint has another label.
  static Result<CheckpointStore> open(const std::string& folder, CheckpointLabel label,
                                      Duration patience = {});

  // What open() found, once. Empty for a new job.
  std::optional<FoundCheckpoint> take_found() { return std::exchange(found_, std::nullopt); }

  // After a failure, such as a full disk, the earlier checkpoint stands and a later call may succeed.
  Result<void> save(std::string_view record);
  Result<void> save(const std::function<Result<void>(CheckpointWriter&)>& add_records);

  // Gives later checkpoints another label.
  void relabel(CheckpointLabel label) { label_ = std::move(label); }

  // Frees the space of the one before the newest, once the job is finished.
  Result<void> drop_previous();

 private:
  CheckpointStore(std::string folder, CheckpointLabel label, platform::FileLock lock)
      : folder_(std::move(folder)), label_(std::move(label)), lock_(std::move(lock)) {}

  std::string folder_;
  CheckpointLabel label_;
  platform::FileLock lock_;
  std::optional<FoundCheckpoint> found_;
  bool newest_is_sound_ = false;  // A damaged one must not displace the previous.
};

}  // namespace longhaul::store
