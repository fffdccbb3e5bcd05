#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/duration.h"
#include "base/result.h"
#include "base/text.h"

namespace longhaul::platform {

// Files in place of the standard streams of a program in the foreground. What it prints on stdout is lost.
struct Redirection {
  std::string input;   // It exists.
  std::string errors;  // It is created, or emptied.
};

struct Command {
  // The first is the program, found by find_program().
  std::vector<std::string> arguments;
  // Changes to our own environment. An empty optional removes the variable.
  std::map<std::string, std::optional<std::string>> environment;
  std::optional<Redirection> redirection;
};

struct ExitStatus {
  // As a shell reports it: 128 + signal for a program that was killed.
  int code = 0;
  // Zero when the program exited by itself. Windows has only a code: this is SIGINT if that stands for
  // Ctrl-C, and SIGSEGV for any other fatal status.
  int signal = 0;

  friend bool operator==(const ExitStatus&, const ExitStatus&) = default;
};

// A shell's exit codes.
inline constexpr int kNotRunnable = 126;
inline constexpr int kNotFound = 127;

struct StartError {
  std::string message;
  int exit_code = kNotRunnable;
};

inline tl::unexpected<StartError> cannot_run(std::string_view name, std::string_view cause, int exit_code) {
  return tl::unexpected(StartError{fmt::format("cannot run {}: {}", quote(name), cause), exit_code});
}

// Watches a program that runs in the foreground. Signals wait during its calls, so none of them may block.
class ChildMonitor {
 public:
  virtual ~ChildMonitor() = default;
  // Returns the longest time until the next call. Any signal brings that forward.
  virtual Duration update_progress() = 0;
  // A SIGINT went to the processes for whose ids `reached` is true.
  virtual void on_interrupt(const std::function<bool(int)>& reached) = 0;
  // We are about to stop, and the shell to take the terminal.
  virtual void on_stop() = 0;
  // Asked of each signal that we get. One that it takes is not passed on.
  virtual bool takes(int /*signal*/) { return false; }
  // This is asked after each update_progress(). If it returns true, the program is killed.
  virtual bool ends_program() { return false; }
};

int own_process_id();

// Runs the program to its end as if it had been started in our place: it has our stdin, stdout, stderr,
// process group, signal mask and ignored signals. We stop when job control stops it, and it is killed if we
// are. A signal sent to us is passed on, unless it came from the program, or went to the whole group and so
// has reached the program already.
// Call this from a process that has only one thread. Only this function heeds a command's redirection.
tl::expected<ExitStatus, StartError> run_in_foreground(const Command& command,
                                                       ChildMonitor* monitor = nullptr);

// For main(), after run_in_foreground(): dies of the signal that killed the program, else returns its code.
int mirror_exit_status(ExitStatus status);

struct CapturedRun {
  ExitStatus
      status;  // Its code is -1 if this process ignores SIGCHLD, or has waited for the child elsewhere.
  std::string out;
  std::string err;
};

// Runs the program to its end with an empty stdin, and collects what it prints. Any thread may call it.
Result<CapturedRun> run_and_capture(const Command& command);

}  // namespace longhaul::platform
