#include "platform/stream_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cstdio>

#include "platform/paths.h"
#include "platform/posix/posix.h"

namespace longhaul::platform {
namespace {

Descriptor open_stream(const std::string& path, int flags) {
  return above_standard_streams(
      Descriptor(retry_if_interrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0600); })));
}

}  // namespace

Result<StreamFile> StreamFile::create(const std::string& path) {
  ::unlink(path.c_str());
  Descriptor file = open_stream(path, O_WRONLY | O_CREAT | O_EXCL);
  if (!file) return os_failure("write", path);
  return StreamFile(file.release(), path);
}

Result<StreamFile> StreamFile::open(const std::string& path) {
  Descriptor file = open_stream(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return os_failure("read", path);
  if (!S_ISREG(status.st_mode)) return fail("cannot read {}: it is not a regular file", quote(path));
  if (status.st_uid != ::geteuid() && ::geteuid() != 0)
    return fail("cannot use {}: it belongs to another user", quote(path));
  return StreamFile(file.release(), path);
}

StreamFile::~StreamFile() {
  if (handle_ >= 0) ::close(static_cast<int>(handle_));
}

Result<std::size_t> StreamFile::read(char* into, std::size_t bytes) {
  std::size_t done = 0;
  while (done < bytes) {
    const ssize_t count =
        retry_if_interrupted([&] { return ::read(static_cast<int>(handle_), into + done, bytes - done); });
    if (count < 0) return os_failure("read", path_);
    if (count == 0) break;
    done += static_cast<std::size_t>(count);
  }
  return done;
}

Result<void> StreamFile::write(std::string_view bytes) {
  const int file = static_cast<int>(handle_);
  // Writing past `ulimit -f` raises SIGXFSZ, which would kill the program that we are a guest in.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
                      static_cast<rlim_t>(::lseek(file, 0, SEEK_CUR)) + bytes.size() > limit.rlim_cur) {
    return os_failure("write", path_, EFBIG);
  }
  while (!bytes.empty()) {
    const ssize_t count = retry_if_interrupted([&] { return ::write(file, bytes.data(), bytes.size()); });
    if (count < 0) return os_failure("write", path_);
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  return {};
}

Result<void> StreamFile::finish() {
  Descriptor file(static_cast<int>(std::exchange(handle_, -1)));
  // EINVAL comes from file systems that have nothing to flush.
  if ((::fsync(file.get()) != 0 && errno != EINVAL) || !file.close()) return os_failure("write", path_);
  return {};
}

Result<void> rename_durably(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) return os_failure("write", to);
  const Descriptor folder(::open(parent_path(to).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder && ::fsync(folder.get()) != 0 && errno != EINVAL) return os_failure("write", to);
  return {};
}

}  // namespace longhaul::platform
