#include "runtime/device/pace.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "platform/timer.h"

namespace longhaul::runtime {
namespace {

constexpr Duration kIdleDeviceNap = std::chrono::microseconds(200);
constexpr Duration kShortestBlockingNap = std::chrono::microseconds(50);
constexpr Duration kLongestBlockingNap = std::chrono::milliseconds(4);
// A nap is the time waited so far, or the time by which a slice is late, divided by these.
constexpr int kWaitedDivisor = 8;
constexpr int kLateDivisor = 2;

bool context_blocks(const driver::Driver& api) {
  unsigned flags = 0;
  return api.cuCtxGetFlags(&flags) == CUDA_SUCCESS &&
         (flags & CU_CTX_SCHED_MASK) == CU_CTX_SCHED_BLOCKING_SYNC;
}

}  // namespace

void Pace::expect(TimePoint due) {
  if (!blocks_ && !unasked_) return;
  const Duration left = due - clock_();
  until_due_ = std::min(until_due_, left > Duration::zero() ? left : -left / kLateDivisor);
}

Duration Pace::next_nap(bool is_device_idle) {
  if (unasked_) blocks_ = context_blocks(*std::exchange(unasked_, nullptr));
  if (!blocks_) return is_device_idle ? kIdleDeviceNap : Duration::zero();
  const TimePoint now = clock_();
  if (!since_) since_ = now;
  const Duration nap =
      std::min<Duration>((now - *since_) / kWaitedDivisor, std::exchange(until_due_, Duration::max()));
  return std::clamp(nap, kShortestBlockingNap, kLongestBlockingNap);
}

bool Pace::is_long_and_blocking() const {
  return since_ && clock_() - *since_ > kWaitedDivisor * kLongestBlockingNap;
}

void Pace::pause(bool is_device_idle) {
  const Duration nap = next_nap(is_device_idle);
  nap > Duration::zero() ? platform::sleep_precisely(nap) : std::this_thread::yield();
}

}  // namespace longhaul::runtime
