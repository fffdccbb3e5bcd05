#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <array>

#include "platform/posix/spawn.h"
#include "platform/process.h"

namespace longhaul::platform {
namespace {

// Both at once: a program blocks on whichever pipe is full.
void read_both_to_end(const Descriptor& out, const Descriptor& err, CapturedRun& run) {
  std::array watched = {pollfd{out.get(), POLLIN, 0}, pollfd{err.get(), POLLIN, 0}};
  const std::array texts = {&run.out, &run.err};
  std::array<char, 16384> buffer{};
  while (watched[0].fd >= 0 || watched[1].fd >= 0) {
    if (retry_if_interrupted([&] { return ::poll(watched.data(), watched.size(), -1); }) < 0) return;
    for (size_t i = 0; i < watched.size(); ++i) {
      if (watched[i].revents == 0) continue;
      const ssize_t count =
          retry_if_interrupted([&] { return ::read(watched[i].fd, buffer.data(), buffer.size()); });
      if (count > 0) {
        texts[i]->append(buffer.data(), static_cast<size_t>(count));
      } else {
        watched[i].fd = -1;
      }
    }
  }
}

}  // namespace

Result<CapturedRun> run_and_capture(const Command& command) {
  // Opened first, so that if our stdin is closed, its number goes to this and not to a pipe.
  const Descriptor nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  if (!nothing) return os_failure("open", "/dev/null");
  Result<Pipe> out = Pipe::create();
  if (!out) return tl::unexpected(out.error());
  Result<Pipe> err = Pipe::create();
  if (!err) return tl::unexpected(err.error());

  const auto child = spawn(command, [&] {
    ::dup2(nothing.get(), STDIN_FILENO);
    ::fcntl(STDIN_FILENO, F_SETFD, 0);
    ::dup2(out->writer.get(), STDOUT_FILENO);
    ::dup2(err->writer.get(), STDERR_FILENO);
  });
  if (!child) return tl::unexpected(Error{child.error().message});
  out->writer.close();
  err->writer.close();

  CapturedRun run;
  read_both_to_end(out->reader, err->reader, run);
  int status = 0;
  const bool has_status = retry_if_interrupted([&] { return ::waitpid(*child, &status, 0); }) >= 0;
  run.status = has_status ? decode_wait_status(status) : ExitStatus{.code = -1};
  return run;
}

}  // namespace longhaul::platform
