#include "platform/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include "platform/posix/posix.h"

namespace longhaul::platform {
namespace {

// flock() belongs to the open file, so unlike an fcntl() lock it also excludes our other threads.
// The descriptor is empty when the lock is taken and `operation` says not to wait.
Result<Descriptor> open_locked(const std::string& path, int operation) {
  Descriptor file =
      above_standard_streams(Descriptor(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)));
  if (!file) return os_failure("lock", path);
  if (retry_if_interrupted([&] { return ::flock(file.get(), operation); }) == 0) return file;
  if (errno == EWOULDBLOCK) return Descriptor();
  return os_failure("lock", path);
}

}  // namespace

Result<FileLock> FileLock::acquire(const std::string& path) {
  Result<Descriptor> file = open_locked(path, LOCK_EX);
  if (!file) return tl::unexpected(file.error());
  return FileLock(file->release());
}

Result<std::optional<FileLock>> FileLock::try_acquire(const std::string& path) {
  Result<Descriptor> file = open_locked(path, LOCK_EX | LOCK_NB);
  if (!file) return tl::unexpected(file.error());
  if (!*file) return std::optional<FileLock>();
  return std::optional(FileLock(file->release()));
}

FileLock::~FileLock() {
  if (descriptor_ < 0) return;
  // Closing is not enough while a forked child still has the descriptor.
  ::flock(descriptor_, LOCK_UN);
  ::close(descriptor_);
}

}  // namespace longhaul::platform
