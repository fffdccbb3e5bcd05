// The signal witness, which starts with every signal blocked and ends when its socket is closed. It is a
// program of its own, and no fork of `longhaul`, so that `pkill longhaul` and `pidof longhaul` miss it.
#include <unistd.h>

#include <csignal>

#include "platform/witness/protocol.h"

namespace longhaul::platform::witness {
namespace {

int take_signal(const Question& question) {
  sigset_t wanted{};
  const timespec patience = {0, question.patience_ms * 1'000'000L};
  if (question.signal == 0) {
    ::sigfillset(&wanted);
    while (::sigtimedwait(&wanted, nullptr, &patience) > 0) {
    }
    return kNotPending;
  }
  ::sigemptyset(&wanted);
  ::sigaddset(&wanted, question.signal);
  siginfo_t info{};
  return ::sigtimedwait(&wanted, &info, &patience) > 0 ? info.si_pid : kNotPending;
}

}  // namespace
}  // namespace longhaul::platform::witness

int main() {
  using namespace longhaul::platform::witness;
  for (Question question; ::read(STDIN_FILENO, &question, sizeof question) == sizeof question;) {
    const int sender = take_signal(question);
    if (::write(STDIN_FILENO, &sender, sizeof sender) != sizeof sender) return 1;
  }
  return 0;
}
