// Says how a waiting thread passes the time between two polls.
//
// By default the thread spins, as the driver's own waits do, because the device is idle from the end of a
// slice until some thread notices that end. If the program has asked for blocking synchronisation, the thread
// naps instead. A nap ends when a slice is due, so the next slice follows soon. Work may also end at any
// other time, and a nap is a small part of the time waited so far, which bounds the delay that this adds.
#pragma once

#include <optional>

#include "base/clock.h"
#include "base/duration.h"
#include "driver/driver.h"

namespace longhaul::runtime {

// One Pace serves one wait of one thread.
class Pace {
 public:
  // This pace always spins. It suits a wait that is sure to be brief.
  Pace() = default;
  // This pace naps if `blocks` is set, as for an event with CU_EVENT_BLOCKING_SYNC, or if the current context
  // has CU_CTX_SCHED_BLOCKING_SYNC.
  explicit Pace(const driver::Driver& api, bool blocks = false, Clock clock = steady_now)
      : unasked_(blocks ? nullptr : &api), blocks_(blocks), clock_(clock) {}

  // Call this before a pause for each slice that is running, with the time at which it should end.
  void expect(TimePoint due);
  // Call this when some work has ended, since the next may be short.
  void restart() { since_.reset(); }

  // Returns how long the next pause should sleep, which is zero if it should only yield. `is_device_idle`
  // says that every job is held back, so that a short sleep costs nothing. This may call the driver.
  Duration next_nap(bool is_device_idle);
  // Returns whether the thread naps, and has waited long enough that a few milliseconds matter little.
  bool is_long_and_blocking() const;
  void pause(bool is_device_idle);

 private:
  const driver::Driver* unasked_ = nullptr;  // It is null once the context's flags are known.
  bool blocks_ = false;
  Clock clock_ = steady_now;
  std::optional<TimePoint> since_;
  Duration until_due_ = Duration::max();
};

}  // namespace longhaul::runtime
