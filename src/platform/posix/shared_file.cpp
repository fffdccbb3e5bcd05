#include "platform/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>

#include "platform/paths.h"
#include "platform/posix/posix.h"

namespace longhaul::platform {
namespace {

constexpr std::string_view kUniquePart = "XXXXXX";

int keep_descriptor(int descriptor) { return above_standard_streams(Descriptor(descriptor)).release(); }

bool write_contents(int descriptor, std::string_view contents) {
  errno = ENOSPC;  // What a short write means.
  return ::write(descriptor, contents.data(), contents.size()) == std::ssize(contents);
}

// An fcntl() lock belongs to the process, and can be looked at without being taken.
std::optional<int> lock_holder(int descriptor) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (::fcntl(descriptor, F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
  return lock.l_pid;
}

}  // namespace

Result<SharedFile> SharedFile::create(const std::string& path, std::string_view contents) {
  std::string draft = join_path(parent_path(path), fmt::format(".{}", kUniquePart));
  SharedFile file;
  file.descriptor_ = keep_descriptor(::mkostemp(draft.data(), O_CLOEXEC));
  if (file.descriptor_ < 0) return os_failure("create", path);
  std::string name = path;
  if (const std::size_t size = kUniquePart.size(); name.ends_with(kUniquePart))
    name.replace(name.size() - size, size, draft, draft.size() - size);

  const struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (write_contents(file.descriptor_, contents) && ::fcntl(file.descriptor_, F_SETLK, &lock) == 0 &&
      file.map(contents.size()) && std::rename(draft.c_str(), name.c_str()) == 0) {
    return file;
  }
  const int cause = errno;
  ::unlink(draft.c_str());
  return os_failure("write", name, cause);
}

Result<SharedFile> SharedFile::create_unnamed(std::string_view contents) {
  SharedFile file;
  file.descriptor_ = keep_descriptor(::memfd_create("longhaul", MFD_CLOEXEC));
  if (file.descriptor_ >= 0 && write_contents(file.descriptor_, contents) && file.map(contents.size()))
    return file;
  return fail("cannot make shared memory: {}", std::generic_category().message(errno));
}

std::string SharedFile::alias() const { return fmt::format("/proc/{}/fd/{}", ::getpid(), descriptor_); }

Result<SharedFile> SharedFile::open(const std::string& path, std::size_t bytes, const std::string& alias) {
  SharedFile file;
  file.descriptor_ = keep_descriptor(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  struct stat status{};
  // Once its maker has ended, an alias may name any file of another process.
  if (file.descriptor_ < 0 && !alias.empty() && ::stat(alias.c_str(), &status) == 0 &&
      S_ISREG(status.st_mode) && std::cmp_equal(status.st_size, bytes)) {
    file.descriptor_ = keep_descriptor(::open(alias.c_str(), O_RDWR | O_CLOEXEC));
  }
  if (file.descriptor_ < 0 || ::fstat(file.descriptor_, &status) != 0) return os_failure("open", path);
  if (std::cmp_not_equal(status.st_size, bytes))
    return fail("cannot use {}: it has {} bytes, not {}", quote(path), status.st_size, bytes);
  if (!file.map(bytes)) return os_failure("map", path);
  return file;
}

bool SharedFile::map(std::size_t bytes) {
  void* mapping = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
  if (mapping == MAP_FAILED) return false;
  data_ = mapping;
  bytes_ = bytes;
  return true;
}

std::optional<int> SharedFile::holder_of(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  return file ? lock_holder(file.get()) : std::nullopt;
}

std::optional<int> SharedFile::holder() const { return lock_holder(descriptor_); }

SharedFile::~SharedFile() {
  if (data_) ::munmap(data_, bytes_);
  if (descriptor_ >= 0) ::close(descriptor_);
}

}  // namespace longhaul::platform
