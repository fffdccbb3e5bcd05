#include "runtime/ordering/background.h"

#include <exception>

#include "base/log.h"
#include "platform/threads.h"

namespace longhaul::runtime {
namespace {

// Waking a parked thread costs a launch microseconds. So an idle thread takes this many short naps before it
// parks, which means that it sleeps until it is woken.
constexpr Duration kIdleNap = std::chrono::milliseconds(1);
constexpr int kIdleNapsBeforeParking = 50;

}  // namespace

void Background::wake() {
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  woken_ = true;
  if (parked_) changed_.notify_one();
  if (thread_.joinable()) return;
  thread_ = platform::start_quiet_thread("longhaul", [this] {
    try {
      run();
    } catch (const std::exception& error) {
      log_line("warning: kernels now advance only while the program waits for them: ", error.what());
    }
  });
}

void Background::wake_now() {
  wake();
  const std::lock_guard lock(mutex_);
  if (std::exchange(dozing_, false)) nap_.interrupt();
}

void Background::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  changed_.notify_one();
  nap_.interrupt();
  if (thread_.joinable()) thread_.join();
}

void Background::run() {
  int idle_naps = 0;
  while (true) {
    const std::optional<Duration> nap = step_();
    if (nap == Duration::zero()) std::this_thread::yield();
    std::unique_lock lock(mutex_);
    if (stopped_) return;
    const bool woken = std::exchange(woken_, false);
    idle_naps = nap || woken ? 0 : idle_naps + 1;
    if (idle_naps > kIdleNapsBeforeParking) {
      parked_ = true;
      changed_.wait(lock, [this] { return woken_ || stopped_; });
      parked_ = false;
    } else if (nap != Duration::zero()) {
      dozing_ = nap.value_or(kIdleNap) >= kIdleNap;
      lock.unlock();
      nap_.sleep_for(nap.value_or(kIdleNap));
      lock.lock();
      dozing_ = false;
    }
  }
}

}  // namespace longhaul::runtime
