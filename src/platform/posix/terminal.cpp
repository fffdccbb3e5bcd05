#include "platform/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>

#include <csignal>

#include "platform/environment.h"
#include "platform/posix/posix.h"
#include "platform/posix/spawn.h"

namespace longhaul::platform {

bool stderr_is_terminal() { return ::isatty(STDERR_FILENO) == 1; }

bool terminal_obeys_escapes() { return stderr_is_terminal() && get_environment("TERM") != "dumb"; }

TerminalSize terminal_size() {
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0) return {24, 80};
  return {size.ws_row, size.ws_col};
}

bool terminal_is_free() {
  const pid_t foreground = ::tcgetpgrp(STDERR_FILENO);
  termios modes{};
  return (foreground <= 0 || foreground == ::getpgrp()) && ::tcgetattr(STDERR_FILENO, &modes) == 0 &&
         (modes.c_lflag & ICANON) != 0;
}

bool stderr_ends_mid_line() {
  struct stat status{};
  if (::fstat(STDERR_FILENO, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return false;
  // A shell opens it for writing only.
  const Descriptor file(::open("/proc/self/fd/2", O_RDONLY | O_CLOEXEC));
  char last = '\n';
  return file && ::pread(file.get(), &last, 1, status.st_size - 1) == 1 && last != '\n';
}

bool try_write_to_stderr(std::string_view text) {
  pollfd stream = {.fd = STDERR_FILENO, .events = POLLOUT};
  return ::poll(&stream, 1, 0) == 1 && stream.revents == POLLOUT &&
         ::write(STDERR_FILENO, text.data(), text.size()) == std::ssize(text);
}

void fill_closed_streams() {
  // open() gives the lowest free number.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

void survive_closed_pipes() { std::signal(SIGPIPE, SIG_IGN); }

LastWords::LastWords(std::string_view text) {
  Result<Pipe> pipe = Pipe::create();
  if (!pipe) return;
  process_ = ::fork();
  if (process_ != 0) {
    lifeline_ = pipe->writer.release();
    return;
  }
  ::setpgid(0, 0);  // To outlive a kill of the whole job.
  std::signal(SIGTTOU, SIG_IGN);
  pipe->writer.close();
  char unused = 0;
  retry_if_interrupted([&] { return ::read(pipe->reader.get(), &unused, 1); });
  try_write_to_stderr(text);
  ::_exit(0);
}

LastWords::~LastWords() {
  const Descriptor lifeline(lifeline_);
  if (process_ <= 0) return;
  ::kill(process_, SIGKILL);
  retry_if_interrupted([&] { return ::waitpid(process_, nullptr, 0); });
}

}  // namespace longhaul::platform
