#include "platform/timer.h"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace longhaul::platform {

void sleep_precisely(Duration length) { std::this_thread::sleep_for(length); }

struct InterruptibleSleep::State {
  std::mutex mutex;
  std::condition_variable changed;
  bool interrupted = false;
};

InterruptibleSleep::InterruptibleSleep() : state_(std::make_unique<State>()) {}
InterruptibleSleep::~InterruptibleSleep() = default;

void InterruptibleSleep::sleep_for(Duration length) {
  std::unique_lock lock(state_->mutex);
  state_->changed.wait_for(lock, length, [this] { return state_->interrupted; });
  state_->interrupted = false;
}

void InterruptibleSleep::interrupt() {
  const std::lock_guard lock(state_->mutex);
  state_->interrupted = true;
  state_->changed.notify_one();
}

}  // namespace longhaul::platform
