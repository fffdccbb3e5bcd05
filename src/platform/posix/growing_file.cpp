#include "platform/growing_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <limits>

#include "platform/posix/posix.h"

namespace longhaul::platform {

Result<GrowingFile> GrowingFile::open(const std::string& path, Access access) {
  const int flags = O_CLOEXEC | O_NONBLOCK | (access == Access::Write ? O_RDWR | O_CREAT : O_RDONLY);
  Descriptor file = above_standard_streams(Descriptor(::open(path.c_str(), flags, 0600)));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return os_failure("open", path);
  if (!S_ISREG(status.st_mode)) return fail("cannot use {}: it is not a regular file", quote(path));
  if (status.st_uid != ::geteuid() && ::geteuid() != 0)
    return fail("cannot use {}: it belongs to another user", quote(path));
  return GrowingFile(file.release(), path);
}

GrowingFile::~GrowingFile() { const Descriptor closed(descriptor_); }

Result<std::string> GrowingFile::read(std::uint64_t offset, std::size_t count) const {
  std::string bytes(count, '\0');
  std::size_t done = 0;
  for (ssize_t got = 1; done < count && got > 0; done += got) {
    got =
        retry_if_interrupted([&] { return ::pread(descriptor_, &bytes[done], count - done, offset + done); });
    if (got < 0) return os_failure("read", path_);
  }
  bytes.resize(done);
  return bytes;
}

Result<void> GrowingFile::write(std::uint64_t offset, std::string_view bytes) const {
  // Writing past `ulimit -f` raises SIGXFSZ, which would kill the program that we are a guest in.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes.size() > limit.rlim_cur)
    return os_failure("write", path_, EFBIG);
  while (!bytes.empty()) {
    const ssize_t count =
        retry_if_interrupted([&] { return ::pwrite(descriptor_, bytes.data(), bytes.size(), offset); });
    if (count < 0) return os_failure("write", path_);
    bytes.remove_prefix(count);
    offset += count;
  }
  return {};
}

Result<void> GrowingFile::cut_to(std::uint64_t bytes) const {
  if (::ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) return os_failure("write", path_);
  return {};
}

Result<void> GrowingFile::flush() const {
  // EINVAL comes from file systems that have nothing to flush.
  if (::fdatasync(descriptor_) != 0 && errno != EINVAL) return os_failure("write", path_);
  return {};
}

std::uint64_t GrowingFile::free_bytes() const {
  struct statvfs disk{};
  if (::fstatvfs(descriptor_, &disk) != 0 || disk.f_blocks == 0)
    return std::numeric_limits<std::uint64_t>::max();
  return std::uint64_t{disk.f_bavail} * disk.f_frsize;
}

}  // namespace longhaul::platform
