#include "platform/posix/stop_signals.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "platform/restart.h"

namespace longhaul::platform {
namespace {

constexpr std::pair<std::string_view, int> kSignalNames[] = {
    {"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"HUP", SIGHUP},   {"INT", SIGINT}, {"TERM", SIGTERM},
    {"QUIT", SIGQUIT}, {"ALRM", SIGALRM}, {"XCPU", SIGXCPU}, {"URG", SIGURG}};

std::atomic<std::atomic<bool>*> stop_flag;
std::atomic<pid_t> catching_process;
std::array<struct sigaction, NSIG> displaced_actions;

void note_stop(int signal) {
  if (::getpid() == catching_process) {
    *stop_flag.load() = true;
    return;
  }
  // A forked child has nothing to save.
  ::sigaction(signal, &displaced_actions[signal], nullptr);
  std::raise(signal);
}

}  // namespace

bool catches_stop(const struct sigaction& action) { return action.sa_handler == note_stop; }

Result<std::vector<int>> stop_signals(std::string_view name) {
  std::vector<int> signals = {SIGINT, SIGTERM};
  if (!is_ignored(SIGHUP)) signals.push_back(SIGHUP);
  if (name.empty()) return signals;
  std::string upper(name);
  for (char& letter : upper) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  if (upper.starts_with("SIG")) upper.erase(0, 3);
  for (const auto& [known, number] : kSignalNames) {
    if (upper != known && upper != std::to_string(number)) continue;
    signals.push_back(number);
    return signals;
  }
  return fail("{} is no signal to save on; choose USR1, USR2, HUP, QUIT, ALRM, XCPU or URG", quote(name, 60));
}

bool is_interrupt(int signal) { return signal == SIGINT; }

bool is_hangup(int signal) { return signal == SIGHUP; }

bool is_ignored(int signal) {
  struct sigaction action{};
  ::sigaction(signal, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

void catch_stop_signal(int signal, std::atomic<bool>& flag) {
  struct sigaction action{};
  ::sigaction(signal, nullptr, &action);
  if (catches_stop(action) || action.sa_handler == SIG_IGN) return;
  stop_flag = &flag;
  catching_process = ::getpid();
  action = {};
  action.sa_handler = note_stop;
  action.sa_flags = SA_RESTART;
  ::sigaction(signal, &action, &displaced_actions[signal]);
}

void release_stop_signals() {
  for (const auto& [name, signal] : kSignalNames) {
    struct sigaction action{};
    ::sigaction(signal, nullptr, &action);
    if (catches_stop(action)) ::sigaction(signal, &displaced_actions[signal], nullptr);
  }
}

}  // namespace longhaul::platform
