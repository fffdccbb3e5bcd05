#include "platform/posix/signal_witness.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <string>

#include "platform/paths.h"
#include "platform/posix/spawn.h"

namespace longhaul::platform {
namespace {

// Its command line must not hold the word "longhaul", which its path does.
constexpr const char* kWitnessName = "signal-witness";
// systemd and Slurm signal a job's processes one by one, and `timeout` signals its child before the group.
constexpr int kSenderPatienceMs = 50;
// Only a witness that somebody has stopped takes this long to answer.
constexpr int kAnswerPatienceMs = 5000;

bool take_pending(int signal) {
  sigset_t only{};
  ::sigemptyset(&only);
  ::sigaddset(&only, signal);
  const timespec no_wait{};
  return ::sigtimedwait(&only, nullptr, &no_wait) > 0;
}

}  // namespace

SignalWitness::SignalWitness() {
  const Result<std::string> folder = library_folder();
  std::array<int, 2> ends{};
  if (!folder || ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  socket_ = above_standard_streams(Descriptor(ends[0]));
  const Descriptor theirs = above_standard_streams(Descriptor(ends[1]));
  const std::string path = join_path(*folder, kWitnessName);
  process_ = ::fork();
  if (process_ != 0) return;
  ::dup2(theirs.get(), STDIN_FILENO);
  ::execl(path.c_str(), kWitnessName, nullptr);
  ::_exit(kNotRunnable);
}

SignalWitness::~SignalWitness() {
  if (process_ <= 0) return;
  ::kill(process_, SIGKILL);
  retry_if_interrupted([&] { return ::waitpid(process_, nullptr, 0); });
}

bool SignalWitness::has_seen(const siginfo_t& info) {
  // Only kill() and the kernel can signal a group.
  if (info.si_code != SI_USER && info.si_code != SI_KERNEL) return false;
  const int signal = info.si_signo;
  if (ask({signal, info.si_code == SI_USER ? kSenderPatienceMs : 0}) != info.si_pid) return false;
  // Copies of an ordinary signal merge while it is pending, so the witness may have had as one what we get as
  // two. Our second copy merges here.
  while (signal < SIGRTMIN && take_pending(signal)) ask({signal, 0});
  return true;
}

void SignalWitness::forget() { ask({}); }

int SignalWitness::ask(witness::Question question) {
  int sender = witness::kNotPending;
  pollfd answer = {.fd = socket_.get(), .events = POLLIN};
  if (::send(socket_.get(), &question, sizeof question, MSG_NOSIGNAL) == sizeof question &&
      ::poll(&answer, 1, kAnswerPatienceMs) == 1 &&
      ::read(socket_.get(), &sender, sizeof sender) == sizeof sender) {
    return sender;
  }
  // A late answer must not be taken for that to the next question.
  ::shutdown(socket_.get(), SHUT_RDWR);
  return witness::kNotPending;
}

}  // namespace longhaul::platform
