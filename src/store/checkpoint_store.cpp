#include "store/checkpoint_store.h"

#include <thread>

#include "base/text.h"
#include "platform/file.h"
#include "platform/paths.h"

namespace longhaul::store {
namespace {

constexpr std::string_view kNewestName = "longhaul.checkpoint";
constexpr std::string_view kPreviousName = "longhaul.checkpoint.previous";
constexpr std::string_view kDraftName = "longhaul.checkpoint.tmp";
constexpr std::string_view kLockName = "longhaul.lock";

tl::expected<CheckpointReader, ReadFailure> open_checked(const std::string& path) {
  auto reader = CheckpointReader::open(path);
  if (!reader) return reader;
  for (std::string record;;) {
    const auto found = reader->next(record);
    if (!found) return tl::unexpected(found.error());
    if (!*found) return CheckpointReader::open(path);
  }
}

}  // namespace

Result<platform::FileLock> hold_folder(const std::string& folder, std::string_view lock_name,
                                       Duration patience) {
  // A folder that is in use keeps its permissions. The files are private in any case.
  if (const auto names = platform::list_folder(folder); !names || names->empty()) {
    if (auto made = platform::make_private_folder(folder); !made) return tl::unexpected(made.error());
  }
  constexpr std::chrono::milliseconds kPause(20);
  for (;; patience -= kPause) {
    auto lock = platform::FileLock::try_acquire(platform::join_path(folder, lock_name));
    if (!lock) return tl::unexpected(lock.error());
    if (*lock) return std::move(**lock);
    if (patience <= Duration::zero())
      return fail("another run is using the checkpoint in {}; give each run its own folder", quote(folder));
    std::this_thread::sleep_for(kPause);
  }
}

Result<std::optional<FoundCheckpoint>> find_checkpoint(const std::string& folder) {
  std::string damage;
  for (const std::string_view name : {kNewestName, kPreviousName}) {
    const std::string path = platform::join_path(folder, name);
    if (!platform::file_info(path)) continue;
    auto reader = open_checked(path);
    if (reader) {
      if (!damage.empty()) damage += "using the checkpoint before it";
      return std::optional(FoundCheckpoint{std::move(*reader), damage});
    }
    if (!reader.error().damaged) return fail("{}", reader.error().message);
    damage += reader.error().message + "; ";
  }
  if (damage.empty()) return std::optional<FoundCheckpoint>();
  return fail("{}restore a copy, or choose an empty folder to start again", damage);
}

// The previous one goes first, so that a kill in between cannot bring it back into use.
Result<void> remove_checkpoints(const std::string& folder) {
  return platform::remove_file(platform::join_path(folder, kPreviousName)).and_then([&] {
    return platform::remove_file(platform::join_path(folder, kNewestName));
  });
}

Result<CheckpointStore> CheckpointStore::open(const std::string& folder, CheckpointLabel label,
                                              Duration patience) {
  if (folder.empty()) return fail("the checkpoint's folder has an empty name");
  // The program may change its working folder.
  const Result<std::string> path = platform::absolute_path(folder);
  if (!path) return tl::unexpected(path.error());
  Result<platform::FileLock> lock = hold_folder(*path, kLockName, patience);
  if (!lock) return tl::unexpected(lock.error());
  auto found = find_checkpoint(*path);
  if (!found) return tl::unexpected(found.error());

  CheckpointStore store(*path, std::move(label), std::move(*lock));
  if (*found) {
    const CheckpointReader& reader = (*found)->reader;
    if (reader.label() != store.label_) {
      return fail(
          "the checkpoint in {} is of another job: it has the {} {}, and this is the {} {}; choose "
          "another folder",
          quote(*path), printable(reader.label().kind), quote(reader.label().identity), store.label_.kind,
          quote(store.label_.identity));
    }
    store.newest_is_sound_ = reader.path().ends_with(kNewestName);
  }
  store.found_ = std::move(*found);
  return store;
}

Result<void> CheckpointStore::save(std::string_view record) {
  return save([&](CheckpointWriter& writer) { return writer.add(record); });
}

Result<void> CheckpointStore::save(const std::function<Result<void>(CheckpointWriter&)>& add_records) {
  found_.reset();  // Windows renames no open file.
  const std::string draft = platform::join_path(folder_, kDraftName);
  const std::string newest = platform::join_path(folder_, kNewestName);
  Result<void> done = CheckpointWriter::create(draft, label_).and_then([&](CheckpointWriter writer) {
    const Result<void> added = add_records(writer);
    return added ? writer.finish() : added;
  });
  if (done && newest_is_sound_ && platform::file_info(newest))
    done = platform::rename_durably(newest, platform::join_path(folder_, kPreviousName));
  if (done) done = platform::rename_durably(draft, newest);
  if (done) {
    newest_is_sound_ = true;
  } else {
    (void)platform::remove_file(draft);
  }
  return done;
}

Result<void> CheckpointStore::drop_previous() {
  if (!newest_is_sound_ || !platform::file_info(platform::join_path(folder_, kNewestName))) return {};
  return platform::remove_file(platform::join_path(folder_, kPreviousName));
}

}  // namespace longhaul::store
