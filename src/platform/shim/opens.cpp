// Sees the program open and close its files.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <string>

#include "platform/shim/shim.h"

namespace longhaul::platform::shim {
namespace {

// Returns true if the descriptor now refers to a stand-in. What longhaul or the driver appends to its own
// files is not the program's output.
bool note_opened(int descriptor, const char* path, int flags, const void* caller) {
  const Entered entered;
  if (!entered) return false;
  note_if_entropy(descriptor, path);
  return (flags & O_APPEND) != 0 && (flags & O_ACCMODE) != O_RDONLY && !page()->is_confined &&
         !is_in_live_library(caller) && note_appending(descriptor, flags);
}

// The descriptor that finds the device's real name does not open the device.
bool is_harmless_device(int folder, const char* path, dev_t device) {
  // These are null, zero, random and urandom.
  for (const unsigned number : {3, 5, 8, 9}) {
    if (device == makedev(1, number)) return true;
  }
  const int place = LONGHAUL_NEXT(openat, int(int, const char*, int, ...))(folder, path, O_PATH | O_CLOEXEC);
  const std::string link = "/proc/self/fd/" + std::to_string(place);
  std::array<char, 256> target{};
  const bool is_found = ::readlink(link.c_str(), target.data(), target.size() - 1) > 0;
  ::close(place);
  const std::string_view name = target.data();
  const bool is_gpu = name.starts_with("/dev/nv") && !name.starts_with("/dev/nvme") && name != "/dev/nvram";
  return is_found && (is_gpu || name == "/dev/dxg");
}

// To read a pipe or a device would take the data from the real run, and Landlock cannot tell those from other
// files. This sets errno if it returns true.
bool is_barred(int folder, const char* path) {
  struct stat status{};
  if (!confined_page() || !path || ::fstatat(folder, path, &status, 0) != 0) return false;
  const bool is_device = S_ISCHR(status.st_mode) && !is_harmless_device(folder, path, status.st_rdev);
  if (!S_ISFIFO(status.st_mode) && !is_device && std::string_view(path) != "/dev/stdin") return false;
  confined_page()->was_misled = true;
  errno = EACCES;
  return true;
}

// A confined process has got another result than it would have outside. The driver does without its cache.
void mislead(const void* caller) {
  const Entered keeps_errno;
  if (confined_page() && !is_in_live_library(caller)) confined_page()->was_misled = true;
}

// Files are told apart by their last name alone. A wrong match only costs the rehearsal its verdict.
class StandInName {
 public:
  explicit StandInName(std::string_view path)
      : hash_(hash_name(path.substr(path.rfind('/') + 1)) | 1),
        slot_(confined_page()->stand_in_names[hash_ / 2 % confined_page()->stand_in_names.size()]) {}

  void add() const {
    std::uint32_t found = 0;
    if (!slot_.compare_exchange_strong(found, hash_) && found != hash_) slot_ = kSeveral;
  }
  bool was_added() const { return slot_ == hash_ || slot_ == kSeveral; }

 private:
  static constexpr std::uint32_t kSeveral = 2;  // A hash is odd.

  std::uint32_t hash_;
  std::atomic<std::uint32_t>& slot_;
};

// What the process wrote to a stand-in is not in the file.
void note_if_read_back(const char* path, int flags, const void* caller) {
  const bool reads = (flags & O_ACCMODE) != O_WRONLY && (flags & O_TRUNC) == 0;
  if (confined_page() && path && reads && StandInName(path).was_added()) mislead(caller);
}

// Call this when an open has failed. In a confined process, it returns an empty file in memory to write to.
int open_stand_in(const char* path, int flags, const void* caller) {
  if (!confined_page() || !path) return -1;
  const std::string_view name = path;
  if (name.starts_with("/dev/fd/") || name.starts_with("/proc/self/fd/")) mislead(caller);
  if (errno != EACCES || (flags & O_ACCMODE) == O_RDONLY || is_in_live_library(caller)) return -1;
  if (name.starts_with("/dev/")) return -1;
  if ((flags & O_ACCMODE) == O_RDWR && (flags & (O_TRUNC | O_EXCL)) == 0) mislead(caller);
  StandInName(name).add();
  return ::memfd_create("longhaul-stand-in", (flags & O_CLOEXEC) != 0 ? MFD_CLOEXEC : 0);
}

// A program may fall back on another way if it cannot make a folder or rename a file.
int note_if_denied(int result, const void* caller) {
  if (result != 0 && errno == EACCES) mislead(caller);
  return result;
}

int flags_of(const char* mode) {
  const int access = std::strchr(mode, '+') ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY;
  return access | (mode[0] == 'a' ? O_APPEND : 0) | (mode[0] == 'w' ? O_TRUNC : 0);
}

template <class Reopen>
FILE* reopen_stream(const char* path, const char* mode, const void* caller, const Reopen& reopen) {
  if (is_barred(AT_FDCWD, path)) return nullptr;
  note_if_read_back(path, flags_of(mode), caller);
  FILE* stream = reopen();
  note_if_denied(stream ? 0 : -1, caller);
  return stream;
}

template <class Open>
int open_descriptor(int folder, const char* path, int flags, const void* caller, const Open& open) {
  if (is_barred(folder, path)) return -1;
  note_if_read_back(path, flags, caller);
  settle_files(Moment::OpenOrClose);
  const int descriptor = open();
  if (descriptor < 0) return open_stand_in(path, flags, caller);
  note_opened(descriptor, path, flags, caller);
  return descriptor;
}

template <class Open>
FILE* open_stream(const char* path, const char* mode, const void* caller, const Open& open) {
  if (is_barred(AT_FDCWD, path)) return nullptr;
  const int flags = flags_of(mode);
  note_if_read_back(path, flags, caller);
  settle_files(Moment::OpenOrClose);
  FILE* stream = open(path, mode);
  if (!stream) {
    const int stand_in = open_stand_in(path, flags, caller);
    return stand_in < 0 ? nullptr : ::fdopen(stand_in, mode);
  }
  if (note_opened(::fileno(stream), path, flags, caller) && (flags & O_ACCMODE) == O_WRONLY)
    std::fseek(stream, 0, SEEK_END);
  return stream;
}

bool has_mode(int flags) { return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; }

}  // namespace

// Reads the last argument of open(), which is there only with some flags.
#define LONGHAUL_READ_MODE()                                      \
  std::va_list rest;                                              \
  va_start(rest, flags);                                          \
  const mode_t mode = has_mode(flags) ? va_arg(rest, mode_t) : 0; \
  va_end(rest)

// Each call has a second name, for large files. The last is what _FORTIFY_SOURCE calls.
#define LONGHAUL_REPLACE_OPENS(suffix)                                                                       \
  LONGHAUL_REPLACES(open##suffix, int, open_path##suffix, const char* path, int flags, ...) {                \
    LONGHAUL_READ_MODE();                                                                                    \
    auto* const next = LONGHAUL_NEXT(open##suffix, int(const char*, int, ...));                              \
    return open_descriptor(AT_FDCWD, path, flags, __builtin_return_address(0),                               \
                           [&] { return next(path, flags, mode); });                                         \
  }                                                                                                          \
  LONGHAUL_REPLACES(openat##suffix, int, open_in##suffix, int folder, const char* path, int flags, ...) {    \
    LONGHAUL_READ_MODE();                                                                                    \
    auto* const next = LONGHAUL_NEXT(openat##suffix, int(int, const char*, int, ...));                       \
    return open_descriptor(folder, path, flags, __builtin_return_address(0),                                 \
                           [&] { return next(folder, path, flags, mode); });                                 \
  }                                                                                                          \
  LONGHAUL_REPLACES(fopen##suffix, FILE*, open_as_stream##suffix, const char* path, const char* mode) {      \
    return open_stream(path, mode, __builtin_return_address(0),                                              \
                       LONGHAUL_NEXT(fopen##suffix, FILE * (const char*, const char*)));                     \
  }                                                                                                          \
  LONGHAUL_REPLACES(freopen##suffix, FILE*, open_again##suffix, const char* path, const char* mode,          \
                    FILE* stream) {                                                                          \
    auto* const next = LONGHAUL_NEXT(freopen##suffix, FILE * (const char*, const char*, FILE*));             \
    return reopen_stream(path, mode, __builtin_return_address(0), [&] { return next(path, mode, stream); }); \
  }                                                                                                          \
  LONGHAUL_REPLACES(__open##suffix##_2, int, open_checked##suffix, const char* path, int flags) {            \
    auto* const next = LONGHAUL_NEXT(__open##suffix##_2, int(const char*, int));                             \
    return open_descriptor(AT_FDCWD, path, flags, __builtin_return_address(0),                               \
                           [&] { return next(path, flags); });                                               \
  }

LONGHAUL_REPLACE_OPENS()
LONGHAUL_REPLACE_OPENS(64)

LONGHAUL_REPLACES(mkdir, int, make_folder, const char* path, mode_t mode) {
  return note_if_denied(LONGHAUL_NEXT(mkdir, int(const char*, mode_t))(path, mode),
                        __builtin_return_address(0));
}

LONGHAUL_REPLACES(rename, int, rename_file, const char* from, const char* to) {
  return note_if_denied(LONGHAUL_NEXT(rename, int(const char*, const char*))(from, to),
                        __builtin_return_address(0));
}

LONGHAUL_REPLACES(close, int, close_descriptor, int descriptor) {
  const int result = LONGHAUL_NEXT(close, int(int))(descriptor);
  settle_files(Moment::OpenOrClose);
  return result;
}

LONGHAUL_REPLACES(fclose, int, close_stream, FILE* stream) {
  const int result = LONGHAUL_NEXT(fclose, int(FILE*))(stream);
  settle_files(Moment::OpenOrClose);
  return result;
}

LONGHAUL_REPLACES(_exit, void, end_at_once, int code) {
  settle_files(Moment::Exit);
  LONGHAUL_NEXT(_exit, void(int))(code);
}

}  // namespace longhaul::platform::shim
