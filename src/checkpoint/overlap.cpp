#include "checkpoint/overlap.h"

#include <algorithm>
#include <thread>

#include "base/clock.h"
#include "runtime/runtime.h"

namespace longhaul::checkpoint {

bool do_waiters_end(CUcontext context) {
  constexpr Duration kLongestNap = std::chrono::milliseconds(4);
  const TimePoint began = steady_now();
  while (runtime::Runtime::instance().scheduler().waiters().any_in(context)) {
    const Duration waited = steady_now() - began;
    if (waited > kOverlapPatience) return false;
    // The shortest nap would take longer than most kernels.
    waited < kLongestNap ? std::this_thread::yield()
                         : std::this_thread::sleep_for(std::min(waited / 8, kLongestNap));
  }
  return true;
}

}  // namespace longhaul::checkpoint
