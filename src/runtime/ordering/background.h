#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "base/duration.h"

namespace longhaul::runtime {

// The thread that does what no caller is waiting for. It starts at the first wake().
class Background {
 public:
  // Does some work, and says how long to sleep before the next; empty if there is none left.
  using Step = std::function<std::optional<Duration>()>;

  explicit Background(Step step) : step_(std::move(step)) {}
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { stop(); }

  // There is new work. Makes no system call if there was some a moment ago.
  void wake();
  // Does as wake(), and also cuts a sleep short.
  void wake_now();
  // Ends the thread for good.
  void stop();

 private:
  void run();

  Step step_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread thread_;
  bool woken_ = false;
  bool parked_ = false;
  bool dozing_ = false;
  bool stopped_ = false;
};

}  // namespace longhaul::runtime
