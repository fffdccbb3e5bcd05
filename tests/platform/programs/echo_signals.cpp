// Prints its process id, then the number of each SIGHUP, SIGINT, SIGUSR1 or SIGTERM. The last makes it exit.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <initializer_list>

int main() {
  sigset_t signals{};
  sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGUSR1, SIGTERM}) sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  dprintf(STDOUT_FILENO, "%d\n", getpid());
  for (int signal = 0; signal != SIGTERM;) {
    sigwait(&signals, &signal);
    dprintf(STDOUT_FILENO, "%d\n", signal);
  }
  return 7;
}
