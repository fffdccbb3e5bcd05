// Shared by this folder's POSIX sources. Nothing outside it includes this header.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <system_error>
#include <utility>

#include "base/result.h"
#include "base/text.h"

namespace longhaul::platform {

class Descriptor {
 public:
  explicit Descriptor(int value = -1) : value_(value) {}
  Descriptor(Descriptor&& other) noexcept : value_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Descriptor() { close(); }

  explicit operator bool() const { return value_ >= 0; }
  int get() const { return value_; }
  int release() { return std::exchange(value_, -1); }
  // A network file system may report a failed write only here.
  bool close() { return value_ < 0 || ::close(release()) == 0 || errno == EINTR; }

 private:
  int value_;
};

// Where stdout or stderr is closed, a new file takes its number, and would receive the program's output.
inline Descriptor above_standard_streams(Descriptor file) {
  if (!file || file.get() > STDERR_FILENO) return file;
  return Descriptor(::fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

template <class Call>
auto retry_if_interrupted(Call call) {
  while (true) {
    const auto result = call();
    if (result != -1 || errno != EINTR) return result;
  }
}

// "cannot ACTION 'PATH': CAUSE"
inline tl::unexpected<Error> os_failure(std::string_view action, std::string_view path, int code = errno) {
  return fail("cannot {} {}: {}", action, quote(path), std::generic_category().message(code));
}

}  // namespace longhaul::platform
