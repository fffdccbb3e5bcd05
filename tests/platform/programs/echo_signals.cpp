// Prints its process id, then the number of each signal but SIGTSTP and SIGCONT. SIGTERM makes it exit.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <initializer_list>

int main() {
  sigset_t signals{};
  sigfillset(&signals);
  for (const int signal : {SIGTSTP, SIGCONT}) sigdelset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  dprintf(STDOUT_FILENO, "%d\n", getpid());
  for (int signal = 0; signal != SIGTERM;) {
    sigwait(&signals, &signal);
    dprintf(STDOUT_FILENO, "%d\n", signal);
  }
  return 7;
}
