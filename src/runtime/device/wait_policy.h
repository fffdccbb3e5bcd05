// The loop in which every thread of the runtime waits, for the device or for another thread.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <thread>

#include "driver/driver.h"

namespace longhaul::runtime {

// Says how a thread passes the time between two polls. By default it spins, as the driver's own waits do,
// because the device is idle from the end of a slice until some thread notices that end.
struct WaitPolicy {
  enum class Polled : std::uint8_t {
    Done,
    Progress,   // The poll moved something on, so the next one follows at once.
    Nothing,    // Nothing has changed.
    AllPaused,  // Nothing has changed, and no slice is running, so a short sleep costs nothing.
  };

  // Calls `poll(may_sleep())` until it returns Done. `release(pause)` must call `pause()` without the locks
  // that the caller holds.
  template <class Poll, class Release>
  void wait(const Poll& poll, const Release& release) const {
    constexpr auto kPausedNap = std::chrono::microseconds(200);
    while (true) {
      const bool sleeps = may_sleep && may_sleep();
      const Polled polled = poll(sleeps);
      if (polled == Polled::Done) return;
      if (polled == Polled::Progress) continue;
      release([&] {
        if (sleeps) return sleep();
        polled == Polled::AllPaused ? std::this_thread::sleep_for(kPausedNap) : std::this_thread::yield();
      });
    }
  }

  // A waiter that sets these calls `sleep` between polls for as long as `may_sleep` returns true.
  std::function<bool()> may_sleep;
  std::function<void()> sleep;
};

// Waits for a condition that needs no help from the waiting thread.
template <class Done, class Release>
void spin_until(const Done& done, const Release& release) {
  using Polled = WaitPolicy::Polled;
  WaitPolicy().wait([&](bool /*sleeps*/) { return done() ? Polled::Done : Polled::Nothing; }, release);
}

template <class Done>
void spin_until(const Done& done) {
  spin_until(done, [](const auto& pause) { pause(); });
}

// Calls `query` until the driver's answer is other than CUDA_ERROR_NOT_READY, and returns that answer.
template <class Query>
CUresult spin_until_ready(const Query& query) {
  CUresult result = CUDA_SUCCESS;
  spin_until([&] { return (result = query()) != CUDA_ERROR_NOT_READY; });
  return result;
}

}  // namespace longhaul::runtime
