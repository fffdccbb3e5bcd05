// Sees the program open and close its files.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "platform/shim/shim.h"

namespace longhaul::platform::shim {
namespace {

// Returns true if the descriptor now refers to a stand-in.
bool note_opened(int descriptor, const char* path, int flags) {
  const Entered entered;
  if (!entered) return false;
  note_if_entropy(descriptor, path);
  return (flags & O_APPEND) != 0 && (flags & O_ACCMODE) != O_RDONLY && !page()->is_confined &&
         note_appending(descriptor, flags);
}

// To read a pipe or a device would take the data from the real run, and Landlock cannot tell those from other
// files. This sets errno if it returns true.
bool is_barred(int folder, const char* path) {
  constexpr auto kHarmless = std::to_array<std::string_view>(
      {"/dev/null", "/dev/zero", "/dev/urandom", "/dev/random", "/dev/nv", "/dev/dxg", "/dev/char/"});
  struct stat status{};
  if (!confined_page() || ::fstatat(folder, path, &status, 0) != 0) return false;
  const std::string_view name = path;
  const bool is_device = S_ISCHR(status.st_mode) &&
                         std::ranges::none_of(kHarmless, [&](auto start) { return name.starts_with(start); });
  if (!S_ISFIFO(status.st_mode) && !is_device && name != "/dev/stdin") return false;
  confined_page()->was_misled = true;
  errno = EACCES;
  return true;
}

// Call this when an open has failed. In a confined process, it returns an empty file in memory to write to.
int open_stand_in(const char* path, int flags) {
  if (errno != EACCES || (flags & O_ACCMODE) == O_RDONLY || !confined_page() ||
      std::string_view(path).starts_with("/dev/")) {
    return -1;
  }
  if ((flags & O_ACCMODE) == O_RDWR && (flags & (O_TRUNC | O_EXCL)) == 0) confined_page()->was_misled = true;
  return ::memfd_create("longhaul-stand-in", (flags & O_CLOEXEC) != 0 ? MFD_CLOEXEC : 0);
}

template <class Open>
int open_descriptor(int folder, const char* path, int flags, const Open& open) {
  if (is_barred(folder, path)) return -1;
  settle_files(Moment::OpenOrClose);
  const int descriptor = open();
  if (descriptor < 0) return open_stand_in(path, flags);
  note_opened(descriptor, path, flags);
  return descriptor;
}

template <class Open>
FILE* open_stream(const char* path, const char* mode, const Open& open) {
  if (is_barred(AT_FDCWD, path)) return nullptr;
  settle_files(Moment::OpenOrClose);
  FILE* stream = open(path, mode);
  const int access = std::strchr(mode, '+') ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY;
  const int flags = access | (mode[0] == 'a' ? O_APPEND : 0) | (mode[0] == 'w' ? O_TRUNC : 0);
  if (!stream) {
    const int stand_in = open_stand_in(path, flags);
    return stand_in < 0 ? nullptr : ::fdopen(stand_in, mode);
  }
  if (note_opened(::fileno(stream), path, flags) && access == O_WRONLY) std::fseek(stream, 0, SEEK_END);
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
#define LONGHAUL_REPLACE_OPENS(suffix)                                                                    \
  LONGHAUL_REPLACES(open##suffix, int, open_path##suffix, const char* path, int flags, ...) {             \
    LONGHAUL_READ_MODE();                                                                                 \
    auto* const next = LONGHAUL_NEXT(open##suffix, int(const char*, int, ...));                           \
    return open_descriptor(AT_FDCWD, path, flags, [&] { return next(path, flags, mode); });               \
  }                                                                                                       \
  LONGHAUL_REPLACES(openat##suffix, int, open_in##suffix, int folder, const char* path, int flags, ...) { \
    LONGHAUL_READ_MODE();                                                                                 \
    auto* const next = LONGHAUL_NEXT(openat##suffix, int(int, const char*, int, ...));                    \
    return open_descriptor(folder, path, flags, [&] { return next(folder, path, flags, mode); });         \
  }                                                                                                       \
  LONGHAUL_REPLACES(fopen##suffix, FILE*, open_as_stream##suffix, const char* path, const char* mode) {   \
    return open_stream(path, mode, LONGHAUL_NEXT(fopen##suffix, FILE * (const char*, const char*)));      \
  }                                                                                                       \
  LONGHAUL_REPLACES(__open##suffix##_2, int, open_checked##suffix, const char* path, int flags) {         \
    auto* const next = LONGHAUL_NEXT(__open##suffix##_2, int(const char*, int));                          \
    return open_descriptor(AT_FDCWD, path, flags, [&] { return next(path, flags); });                     \
  }

LONGHAUL_REPLACE_OPENS()
LONGHAUL_REPLACE_OPENS(64)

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
