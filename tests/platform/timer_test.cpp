#include "platform/timer.h"

#include <gtest/gtest.h>

#include <chrono>

namespace longhaul::platform {
namespace {

TEST(Timer, ASleepLastsItsLengthUnlessItIsInterrupted) {
  using std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kNap(2);
  InterruptibleSleep sleep;
  const auto start = steady_clock::now();
  sleep.interrupt();
  sleep.sleep_for(std::chrono::seconds(60));
  const auto woken = steady_clock::now();
  EXPECT_LT(woken - start, std::chrono::seconds(60));
  sleep.sleep_for(kNap);
  sleep_precisely(kNap);
  EXPECT_GE(steady_clock::now() - woken, 2 * kNap);
}

}  // namespace
}  // namespace longhaul::platform
