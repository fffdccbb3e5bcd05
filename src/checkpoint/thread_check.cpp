#include "checkpoint/thread_check.h"

#include <utility>

namespace longhaul::checkpoint {

bool ThreadCheck::admit_this_thread() {
  struct ClearAtThreadExit {
    ~ClearAtThreadExit() { *flag = false; }  // NOLINT(cppcoreguidelines-special-member-functions)
    std::atomic<bool>* flag;
  };
  // This pointer has no destructor, so it stays usable in calls that the thread makes while it exits.
  thread_local std::atomic<bool>* alive = nullptr;
  const bool is_new = !alive;
  if (is_new) {
    alive = &threads_alive_.emplace_back(true);
    thread_local const ClearAtThreadExit clear = {alive};
  }
  const std::atomic<bool>* last = std::exchange(last_thread_, alive);
  return is_new || !last || last == alive || !*last;
}

}  // namespace longhaul::checkpoint
