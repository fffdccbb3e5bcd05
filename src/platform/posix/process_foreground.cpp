// The program stays in our process group, so the terminal and the shell's job control reach it directly, also
// in a pipeline. We block every signal and take them one at a time, which leaves no handler to race with.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <vector>

#include "platform/posix/signal_witness.h"
#include "platform/posix/spawn.h"
#include "platform/process.h"

namespace longhaul::platform {
namespace {

class BlockedSignals {
 public:
  BlockedSignals() {
    ::sigfillset(&all_);
    ::sigprocmask(SIG_SETMASK, &all_, &original_mask_);
    // With SIGCHLD ignored, the kernel would discard the exit status.
    const struct sigaction by_default{};
    ::sigaction(SIGCHLD, &by_default, &original_child_action_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() {
    // What is still pending was meant for the program, and must not replace its exit status.
    const timespec no_wait{};
    while (::sigtimedwait(&all_, nullptr, &no_wait) > 0) {
    }
    restore();
  }

  void restore() const {
    ::sigaction(SIGCHLD, &original_child_action_, nullptr);
    ::sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
  }

  // Empty if none came in time.
  std::optional<siginfo_t> next(Duration patience) const {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(patience);
    const timespec limit = {seconds.count(), (patience - seconds).count()};
    siginfo_t info{};
    return ::sigtimedwait(&all_, &info, &limit) > 0 ? std::optional(info) : std::nullopt;
  }

 private:
  sigset_t all_{};
  sigset_t original_mask_{};
  struct sigaction original_child_action_{};
};

void take_default_action(int signal) {
  sigset_t only{};
  sigset_t mask{};
  ::sigemptyset(&only);
  ::sigaddset(&only, signal);
  const auto handler = std::signal(signal, SIG_DFL);
  ::sigprocmask(SIG_UNBLOCK, &only, &mask);
  std::raise(signal);
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);
  std::signal(signal, handler);
}

bool is_job_control_stop(int signal) { return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU; }

bool terminal_sent_to_group(const siginfo_t& info) {
  if (info.si_code != SI_KERNEL) return false;
  const int signal = info.si_signo;
  // A hang-up goes to the session's leader alone.
  if (signal == SIGHUP || signal == SIGCONT) return ::getsid(0) != ::getpid();
  return signal == SIGINT || signal == SIGQUIT || signal == SIGWINCH || is_job_control_stop(signal);
}

void forward_signal(const siginfo_t& info, pid_t child) {
  // A write of ours to a closed pipe raises a signal in our name.
  if (info.si_code <= SI_USER && (info.si_pid == child || info.si_pid == ::getpid())) return;
  if (info.si_code == SI_QUEUE) {
    ::sigqueue(child, info.si_signo, info.si_value);
  } else {
    ::kill(child, info.si_signo);
  }
}

// Passes a signal on, unless the monitor takes it or the program has had it already.
void deliver(const siginfo_t& info, pid_t child, SignalWitness& witness, ChildMonitor* monitor) {
  const bool is_taken = monitor && monitor->takes(info.si_signo);
  if (info.si_signo == SIGCHLD) return;
  const bool went_to_group = witness.has_seen(info) || terminal_sent_to_group(info);
  if (is_taken) return;
  const auto has_had_it = [&](pid_t process) { return went_to_group && ::getpgid(process) == ::getpgrp(); };
  if (!has_had_it(child)) forward_signal(info, child);
  if (info.si_signo == SIGINT && monitor)
    monitor->on_interrupt([&](int process) { return process == child || has_had_it(process); });
}

ExitStatus supervise(pid_t child, const BlockedSignals& signals, SignalWitness& witness,
                     ChildMonitor* monitor) {
  // We stop only once the program has, since it may handle the request. And only if we were asked too:
  // whoever stops the program alone will continue it alone.
  int requested_stop = 0;
  bool child_stopped = false;
  while (true) {
    const Duration patience = monitor ? monitor->update_progress() : std::chrono::hours(24);
    if (monitor && monitor->ends_program()) ::kill(child, SIGKILL);
    const auto arrived = signals.next(patience);
    if (!arrived) continue;
    const siginfo_t& info = *arrived;
    deliver(info, child, witness, monitor);
    if (is_job_control_stop(info.si_signo)) requested_stop = info.si_signo;
    if (info.si_signo == SIGCONT) requested_stop = 0;

    int status = 0;
    while (::waitpid(child, &status, WNOHANG | WUNTRACED | WCONTINUED) == child) {
      if (WIFEXITED(status) || WIFSIGNALED(status)) return decode_wait_status(status);
      child_stopped = WIFSTOPPED(status);
    }
    if (!child_stopped || requested_stop == 0) continue;
    if (monitor) monitor->on_stop();
    take_default_action(std::exchange(requested_stop, 0));
  }
}

// Returns stdin, stdout and stderr, in that order.
Result<std::vector<Descriptor>> open_streams(const Redirection& files) {
  std::vector<Descriptor> streams;
  for (const auto& [path, flags] : {std::pair(files.input.c_str(), O_RDONLY),
                                    {"/dev/null", O_WRONLY},
                                    {files.errors.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND}}) {
    const Descriptor opened(::open(path, flags | O_CLOEXEC, 0600));
    // If one of our own streams is closed, the file may have taken its number.
    if (!opened || !streams.emplace_back(::fcntl(opened.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1)))
      return os_failure("open", path);
  }
  return streams;
}

}  // namespace

int own_process_id() { return ::getpid(); }

tl::expected<ExitStatus, StartError> run_in_foreground(const Command& command, ChildMonitor* monitor) {
  const auto streams = command.redirection ? open_streams(*command.redirection) : std::vector<Descriptor>();
  if (!streams) return tl::unexpected(StartError{streams.error().message});
  const BlockedSignals signals;
  SignalWitness witness;
  const pid_t parent = ::getpid();
  const auto child = spawn(command, [&] {
    // SIGKILL cannot be passed on, and the program would keep the GPU busy with nobody watching.
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) std::raise(SIGKILL);
    // The program has missed what the group was sent before the fork.
    witness.forget();
    int number = STDIN_FILENO;
    for (const Descriptor& stream : *streams) ::dup2(stream.get(), number++);
    signals.restore();
  });
  if (!child) return tl::unexpected(child.error());
  return supervise(*child, signals, witness, monitor);
}

int mirror_exit_status(ExitStatus status) {
  if (status.signal != 0) {
    std::fflush(nullptr);
    // A core dump of ours would overwrite the program's.
    ::prctl(PR_SET_DUMPABLE, 0);
    take_default_action(status.signal);
  }
  return status.code;
}

}  // namespace longhaul::platform
