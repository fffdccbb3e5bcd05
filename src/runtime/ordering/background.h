// The runtime's own threads. The background thread and the standby thread are each a Background.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "base/duration.h"
#include "platform/timer.h"

namespace longhaul::runtime {

// A thread that calls a step function again and again. It starts at the first wake().
class Background {
 public:
  // A step does some work, and returns how long to sleep before the next step, or nothing if no work is left.
  using Step = std::function<std::optional<Duration>()>;

  explicit Background(Step step) : step_(std::move(step)) {}
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { stop(); }

  // Tells the thread that there is new work. This makes no system call unless the thread has to start or is
  // parked.
  void wake();
  // Does the same as wake(), and also interrupts a nap of a millisecond or more.
  void wake_now();
  // Ends the thread. It never starts again.
  void stop();

 private:
  void run();

  Step step_;
  std::mutex mutex_;
  std::condition_variable changed_;
  platform::InterruptibleSleep nap_;
  std::thread thread_;
  bool woken_ = false;
  bool parked_ = false;
  bool dozing_ = false;  // The thread is in a nap that wake_now() should interrupt.
  bool stopped_ = false;
};

}  // namespace longhaul::runtime
