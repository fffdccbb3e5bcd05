// How long a waiting thread sleeps, on a scripted clock.
#include "runtime/device/pace.h"

#include <gtest/gtest.h>

#include "runtime/scripted.h"

namespace longhaul::runtime {
namespace {

struct PaceTest : testing::Test {
  const driver::Driver api{[](const char*) -> void* { return nullptr; }};
};

TEST_F(PaceTest, AThreadSpinsUnlessItBlocksOrTheDeviceIsIdle) {
  Pace pace(api, false, scripted_clock);
  EXPECT_EQ(pace.next_nap(false), 0ns);
  EXPECT_GT(pace.next_nap(true), 0ns);
}

TEST_F(PaceTest, ABlockingThreadWakesSeldomButSoonAfterEachSlice) {
  Pace pace(api, true, scripted_clock);
  for (int slice = 0; slice < 10; ++slice) {
    const TimePoint due = scripted_time + 50ms;
    const TimePoint end = due + 200us;
    int naps = 0;
    for (; scripted_time < end; ++naps) {
      pace.expect(due);
      scripted_time += pace.next_nap(false);
    }
    EXPECT_LT(naps, slice == 0 ? 70 : 25);
    EXPECT_LE(scripted_time - end, 100us);
  }
  pace.restart();
  EXPECT_LE(pace.next_nap(false), 100us) << "the next work may be short";
}

}  // namespace
}  // namespace longhaul::runtime
