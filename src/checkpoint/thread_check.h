// Detects host threads whose calls to the device could come in another order when the program is restarted.
//
// Work may pass to a thread that has not used the device before, and back from a thread that has ended. Any
// other change of thread counts as a race, which the Session excuses if the stream stays the same.
#pragma once

#include <atomic>
#include <deque>

namespace longhaul::checkpoint {

// One thread at a time may call it. A thread may use only one ThreadCheck, which must outlive the thread.
class ThreadCheck {
 public:
  // Records that the calling thread is using the device. Returns false if that is a race.
  bool admit_this_thread();
  // Lets any thread make the next call.
  void forget_last_thread() { last_thread_ = nullptr; }

 private:
  // Each thread that has called has a flag here, and clears it when it ends.
  std::deque<std::atomic<bool>> threads_alive_;
  const std::atomic<bool>* last_thread_ = nullptr;
};

}  // namespace longhaul::checkpoint
