#include "platform/threads.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <utility>

#include "platform/thread_id.h"

namespace longhaul::platform {
namespace {

// A new thread inherits the mask, so there is no moment at which it could take a signal.
class AllSignalsBlocked {
 public:
  AllSignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  AllSignalsBlocked(const AllSignalsBlocked&) = delete;
  AllSignalsBlocked& operator=(const AllSignalsBlocked&) = delete;
  ~AllSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

std::thread start_quiet_thread(const char* name, std::function<void()> body) {
  const AllSignalsBlocked blocked;
  return std::thread([name, run = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    run();
  });
}

bool is_on_own_stack(std::uint64_t address) {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return false;
  void* start = nullptr;
  std::size_t bytes = 0;
  pthread_attr_getstack(&attributes, &start, &bytes);
  pthread_attr_destroy(&attributes);
  return address - reinterpret_cast<std::uintptr_t>(start) < bytes;
}

void on_fork_in_child(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

void at_exit(void (*handler)()) { std::atexit(handler); }

std::uint64_t own_thread_id() {
  thread_local const auto kId = static_cast<std::uint64_t>(::syscall(SYS_gettid));
  return kId;
}

void at_successful_exit(void (*handler)()) {
  const auto run = [](int code, void* function) {
    if (code == 0) reinterpret_cast<void (*)()>(function)();
  };
  ::on_exit(run, reinterpret_cast<void*>(handler));
}

bool other_threads_are_gone() { return false; }

}  // namespace longhaul::platform
