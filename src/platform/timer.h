// Short waits that end on time. Windows rounds an ordinary wait up to its tick of 15.6 ms, and Windows 11
// does so in spite of timeBeginPeriod while the program's window is hidden. So there these use a
// high-resolution timer.
#pragma once

#include <memory>

#include "base/duration.h"

namespace longhaul::platform {

void sleep_precisely(Duration length);

// One thread sleeps on it, and any other may wake that thread.
class InterruptibleSleep {
 public:
  InterruptibleSleep();
  InterruptibleSleep(const InterruptibleSleep&) = delete;
  InterruptibleSleep& operator=(const InterruptibleSleep&) = delete;
  ~InterruptibleSleep();

  void sleep_for(Duration length);
  // Ends the current sleep, or the next one if there is none.
  void interrupt();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace longhaul::platform
