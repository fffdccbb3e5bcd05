#include "slicing/slice_plan.h"

#include <gtest/gtest.h>

#include <cstring>

#include "slicing/protocol.h"

namespace longhaul::slicing {
namespace {

using namespace std::chrono_literals;

Manifest looping_manifest() {
  return {.kernel = "k", .safepoints = {{}}, .thread_bytes = 64, .static_shared_bytes = 4096};
}

JobShape shape_of(std::uint32_t blocks) {
  return {.grid = {blocks, 1, 1},
          .block = {256, 1, 1},
          .resident_blocks = 1056,
          .lingering_blocks = 4224,
          .multiprocessors = 132};
}

Result<void> report(SlicePlan& plan, protocol::Status status) {
  std::array<std::byte, kStatusBytes> bytes = {};
  std::memcpy(bytes.data(), &status, sizeof status);
  return plan.absorb(bytes);
}

TEST(SlicePlan, StateDoesNotGrowWithTheGrid) {
  const Manifest manifest = looping_manifest();
  const std::size_t large = SlicePlan(manifest, shape_of(1'000'000), {}).arena_bytes();
  EXPECT_EQ(SlicePlan(manifest, shape_of(2'000'000'000), {}).arena_bytes(), large);
  EXPECT_EQ(SlicePlan(manifest, shape_of(264), {}).arena_bytes(), large);
  EXPECT_LT(large, 128U << 20);
  EXPECT_LT(SlicePlan(manifest, shape_of(1), {}).arena_bytes(), 64U << 10);
}

TEST(SlicePlan, ResumesMoreBlocksThanAWaveHolds) {
  const Manifest manifest = looping_manifest();
  SlicePlan plan(manifest, shape_of(5000), {});
  EXPECT_EQ(plan.next(0, 1ms).blocks, 5000U);
  ASSERT_TRUE(report(plan, {.start = 1, .later_work_indices = 944, .slots = 2000, .rows = 64'000}));
  EXPECT_EQ(plan.next(0, 0ms).blocks, 2000U);
  ASSERT_TRUE(report(plan, {.start = 1}));
  EXPECT_EQ(plan.next(0, 1ms).blocks, 3000U);
  EXPECT_FALSE(plan.finished());
  ASSERT_TRUE(report(plan, {.start = 1, .later_work_indices = 3000 - 1056}));
  EXPECT_TRUE(plan.finished());
  EXPECT_EQ(plan.suspensions(), 64'000U);
}

TEST(SlicePlan, KeepsThePlacesOfALastWaveAndRotatesThem) {
  const Manifest manifest = looping_manifest();
  SlicePlan plan(manifest, shape_of(1056), {});
  plan.next(0, 1ms);
  ASSERT_TRUE(report(plan, {.start = 1, .slots = 700, .rows = 700}));
  const SliceLaunch second = plan.next(0, 1ms);
  protocol::Parameters added = {};
  std::memcpy(&added, &second.parameters[second.added_parameter], sizeof added);
  EXPECT_EQ(second.blocks, 1056U);
  EXPECT_EQ(added.resumed, 1056U);
  EXPECT_EQ(added.rotation, 3U * 132);
  ASSERT_TRUE(report(plan, {.start = 1}));
  EXPECT_TRUE(plan.finished());
}

TEST(SlicePlan, NowAndThenGivesTimeToALaneThatWaitsForAHeldOne) {
  const auto slices_with_time = [](bool holds_may_block) {
    Manifest manifest = looping_manifest();
    manifest.holds_may_block = holds_may_block;
    SlicePlan plan(manifest, shape_of(1), {});
    int count = 0;
    for (int slice = 0; slice < 128; ++slice) {
      const SliceLaunch launch = plan.next(0, 0ms);
      protocol::Parameters added = {};
      std::memcpy(&added, &launch.parameters[launch.added_parameter], sizeof added);
      count += added.time_limit != 0 ? 1 : 0;
      EXPECT_TRUE(report(plan, {.start = 1, .slots = 1, .rows = 32}));
    }
    return count;
  };
  EXPECT_EQ(slices_with_time(false), 0);
  EXPECT_EQ(slices_with_time(true), 2);
}

TEST(SlicePlan, LaunchesFewIdleBlocksOnceItKnowsTheRate) {
  const Manifest manifest = looping_manifest();
  SlicePlan plan(manifest, shape_of(1'000'000), {});
  EXPECT_GT(plan.next(0, 50ms).blocks, 100'000U);
  ASSERT_TRUE(report(plan, {.start = 1, .slots = 1056, .rows = 1056}));
  EXPECT_LT(plan.next(0, 50ms).blocks, 6000U);
}

TEST(SlicePlan, LaunchesFewerIdleWavesOfSmallBlocks) {
  const Manifest manifest = looping_manifest();
  JobShape shape = shape_of(1'000'000);
  shape.block = {32, 1, 1};
  shape.resident_blocks = 4224;
  EXPECT_LT(SlicePlan(manifest, shape, {}).next(0, 1ms).blocks, 140'000U);
}

TEST(SlicePlan, RejectsAStatusThatNoSliceCouldLeave) {
  const Manifest manifest = looping_manifest();
  for (const protocol::Status status :
       {protocol::Status{}, {.start = 1, .later_work_indices = 1}, {.start = 1, .slots = 9, .rows = 9}}) {
    SlicePlan plan(manifest, shape_of(8), {});
    plan.next(0, 1ms);
    EXPECT_FALSE(report(plan, status));
  }
}

TEST(SlicePlan, ChainsOnlyAFirstSliceThatCouldFinishTheJob) {
  Manifest manifest = looping_manifest();
  EXPECT_FALSE(SlicePlan(manifest, shape_of(1'000'000), {}).can_chain(50ms));
  EXPECT_FALSE(SlicePlan(manifest, shape_of(5000), {}).can_chain(0ms));

  SlicePlan plan(manifest, shape_of(5000), {});
  ASSERT_TRUE(plan.can_chain(50ms));
  PreviousSlice chain;
  EXPECT_EQ(plan.next_in_chain(0, 50ms, 4096, chain).zeroed_bytes, 0U);
  EXPECT_EQ(chain.status, 4096U);
  EXPECT_EQ(chain.later_work_indices, 5000U - 1056);
  ASSERT_TRUE(report(plan, {.start = 1, .slots = 1, .rows = 1}));
  EXPECT_FALSE(plan.can_chain(50ms));

  manifest.needs_parameter_copy = true;
  EXPECT_FALSE(SlicePlan(manifest, shape_of(1), {}).can_chain(50ms));
}

TEST(RegisterCap, IsTheTopOfTheNativeOccupancyClass) {
  EXPECT_EQ(register_cap(10, 65536, 2048), 32U);
  EXPECT_EQ(register_cap(10, 65536, 1024), 64U);
  EXPECT_EQ(register_cap(33, 65536, 2048), 40U);
  EXPECT_EQ(register_cap(64, 65536, 2048), 64U);
  EXPECT_EQ(register_cap(105, 65536, 2048), 128U);
  EXPECT_EQ(register_cap(255, 65536, 2048), 255U);
}

}  // namespace
}  // namespace longhaul::slicing
