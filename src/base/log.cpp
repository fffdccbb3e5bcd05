#include "base/log.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>

#include "base/text.h"

namespace longhaul {
namespace {

bool (*log_filter)(const std::string&) = nullptr;

#ifdef _WIN32
// A console's code page is the program's, and seldom UTF-8. fmt writes UTF-16 to one.
void write_line(const std::string& line) {
  try {
    fmt::print(stderr, "{}", line);
  } catch (const std::exception&) {
    // There is nowhere to report it.
  }
  std::fflush(stderr);
}
#else
// A write to a closed pipe raises SIGPIPE, which must neither end the program nor reach its handler.
void write_line(const std::string& line) {
  sigset_t pipe{};
  sigset_t mask{};
  sigset_t pending{};
  ::sigemptyset(&pipe);
  ::sigaddset(&pipe, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &pipe, &mask);
  ::sigpending(&pending);
  std::fwrite(line.data(), 1, line.size(), stderr);
  std::fflush(stderr);
  const timespec no_wait{};
  if (::sigismember(&pending, SIGPIPE) == 0) ::sigtimedwait(&pipe, nullptr, &no_wait);
  ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
}
#endif

}  // namespace

void set_log_filter(bool (*filter)(const std::string& line)) { log_filter = filter; }

void log_line(std::string_view label, std::string_view message) {
  // errno and the stream's error flag belong to the program that we are a guest in.
  const int saved_errno = errno;
  std::string line = fmt::format("longhaul: {}{}", label, printable(message));
  if (!log_filter || log_filter(line)) {
    const bool had_error = std::ferror(stderr) != 0;
    write_line(line + '\n');
    if (!had_error) std::clearerr(stderr);
  }
  errno = saved_errno;
}

bool debug_log_enabled() {
  static const bool enabled = [] {
    const char* value = std::getenv("LONGHAUL_LOG");
    return value != nullptr && std::string_view(value) == "debug";
  }();
  return enabled;
}

}  // namespace longhaul
