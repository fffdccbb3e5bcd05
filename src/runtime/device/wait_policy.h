// The loop in which every thread of the runtime waits, for the device or for another thread.
#pragma once

#include <cstdint>
#include <functional>

#include "driver/driver.h"
#include "runtime/device/pace.h"

namespace longhaul::runtime {

// Polls until a wait is over. Between two polls the thread pauses as its Pace says, unless it may sleep.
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
  void wait(const Poll& poll, const Release& release, Pace& pace) const {
    while (true) {
      const bool sleeps = may_sleep && may_sleep();
      const Polled polled = poll(sleeps);
      if (polled == Polled::Done) return;
      if (polled == Polled::Progress) {
        pace.restart();
      } else {
        release([&] { sleeps ? sleep() : pace.pause(polled == Polled::AllPaused); });
      }
    }
  }

  // A waiter that sets these calls `sleep` between polls for as long as `may_sleep` returns true.
  std::function<bool()> may_sleep;
  std::function<void()> sleep;
  bool blocks = false;  // The wait is for an event with CU_EVENT_BLOCKING_SYNC.
};

// Waits for a condition that needs no help from the waiting thread.
template <class Done, class Release>
void spin_until(const Done& done, const Release& release, Pace pace = {}) {
  using Polled = WaitPolicy::Polled;
  WaitPolicy().wait([&](bool /*sleeps*/) { return done() ? Polled::Done : Polled::Nothing; }, release, pace);
}

template <class Done>
void spin_until(const Done& done, Pace pace = {}) {
  spin_until(done, [](const auto& pause) { pause(); }, pace);
}

// Calls `query` until the driver's answer is other than CUDA_ERROR_NOT_READY, and returns that answer.
template <class Query>
CUresult spin_until_ready(const Query& query, Pace pace = {}) {
  CUresult result = CUDA_SUCCESS;
  spin_until([&] { return (result = query()) != CUDA_ERROR_NOT_READY; }, pace);
  return result;
}

}  // namespace longhaul::runtime
