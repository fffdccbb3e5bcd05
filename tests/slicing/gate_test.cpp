// Runs the gate's protocol on the interpreter, driven by a BlockPlan.
#include <gmock/gmock.h>

#include <cstring>
#include <random>
#include <vector>

#include "interpreter/device.h"
#include "ptx/parser.h"
#include "slicing/block_plan.h"
#include "slicing/gated_body.h"
#include "slicing/protocol.h"

namespace longhaul::slicing {
namespace {

using namespace std::chrono_literals;

struct GatedJob {
  GatedJob(const GridShape& of, interpreter::DeviceOptions options,
           const std::string& text = gated_body(kCountThreads))
      : shape(of),
        plan(of),
        device(std::move(options)),
        module(device.load(ptx::parse(text).value()).value()) {}

  static BlockPlan::Status status_at(interpreter::Address address) {
    return BlockPlan::Status(interpreter::host_pointer(address), kStatusBytes);
  }

  interpreter::Address zeros(std::size_t bytes) {
    const interpreter::Address address = device.memory().allocate(bytes).value();
    std::memset(interpreter::host_pointer(address), 0, bytes);
    return address;
  }

  Duration launch(const BlockSlice& slice) {
    const struct {
      std::uint64_t out;
      GateParameters gate;
    } parameters = {counts, slice.gate};
    const auto done = device.launch(
        *module->kernel(kGateKernel),
        {.grid = slice.grid, .block = shape.block, .parameters = std::as_bytes(std::span(&parameters, 1))});
    EXPECT_TRUE(done) << done.error().message();
    return done.value().elapsed;
  }

  Duration run_slice(Duration length) {
    const BlockSlice slice = plan.next(length, zeros(kStatusBytes));
    const Duration time = launch(slice);
    EXPECT_TRUE(plan.absorb(slice, status_at(slice.gate.status), time));
    return time;
  }

  // Checks that each thread of the clusters which the plan has counted has run once, and no other thread.
  void expect_prefix() const {
    const auto* words = reinterpret_cast<const std::uint32_t*>(interpreter::host_pointer(counts));
    const auto [width, height, depth] = shape.grid;
    const auto [x, y, z] = shape.cluster;
    for (std::uint32_t i = 0; i < volume_of(shape.grid); ++i) {
      const std::uint32_t key =
          (((i / width / height / z * (height / y)) + (i / width % height / y)) * (width / x)) +
          (i % width / x);
      ASSERT_EQ(words[i], key < plan.done() ? shape.block[0] : 0) << "block " << i;
    }
  }

  GridShape shape;
  BlockPlan plan;
  interpreter::Device device;
  std::unique_ptr<interpreter::LoadedModule> module;
  interpreter::Address counts = zeros(4 * volume_of(shape.grid));
};

interpreter::DeviceOptions virtual_device(std::uint32_t resident, std::optional<std::uint64_t> seed = {}) {
  return {.clock = interpreter::ClockKind::Virtual,
          .virtual_start_ns = 0xFFFF0000,
          .seed = seed,
          .split_warps = false,
          .worker_threads = 1,
          .max_resident_blocks = resident};
}

TEST(Gate, EverySliceExtendsAPrefixOfTheGridUnderAnySchedule) {
  int cut_jobs = 0;
  for (std::uint32_t seed = 1; seed <= 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](std::uint32_t most) { return static_cast<std::uint32_t>(random() % most) + 1; };
    GridShape shape = {.block = {up_to(70), 1, 1}, .resident_blocks = up_to(6), .is_remapped = seed % 2 == 0};
    if (seed % 3 == 0) shape.cluster = {up_to(3), up_to(2), 1};
    shape.grid = {up_to(seed % 4 == 0 ? 40 : 6) * shape.cluster[0], up_to(4) * shape.cluster[1], up_to(3)};
    GatedJob job(shape, virtual_device(shape.resident_blocks, seed));
    int slices = 0;
    for (; !job.plan.finished(); ++slices) {
      const std::uint64_t before = job.plan.done();
      job.run_slice(Duration(random() % 2 * (random() % 8000)));
      ASSERT_GT(job.plan.done(), before);
      job.expect_prefix();
    }
    cut_jobs += slices > 1 ? 1 : 0;
  }
  EXPECT_GT(cut_jobs, 80);
}

TEST(Gate, TheFirstWaveIsNeverCutAndTheClockBoundsEverySlice) {
  const GridShape shape = {.grid = {400, 1, 1}, .block = {32, 1, 1}, .resident_blocks = 4};
  const std::string work =
      "mov.u32 %i, 300; again: sub.u32 %i, %i, 1; setp.ne.u32 %more, %i, 0; @%more bra again;";
  GatedJob job(shape, virtual_device(4), gated_body(work + kCountThreads));
  job.run_slice(0ns);
  EXPECT_EQ(job.plan.done(), 4);
  int slices = 0;
  for (; !job.plan.finished(); ++slices) {
    // The interpreter spends about 60 ns on each block that is turned away.
    EXPECT_LT(job.run_slice(60us), 60us + 15us + 400 * 60ns);
    EXPECT_EQ(job.plan.done() % 4, 0);
  }
  EXPECT_THAT(slices, testing::AllOf(testing::Ge(6), testing::Le(9)));
  job.expect_prefix();
}

TEST(Gate, AChainedSliceRunsOnlyAfterAFinishedJob) {
  for (const auto& [length, blocks, finishes] :
       {std::tuple{1ms, 24U, true}, {0ms, 24U, false}, {0ms, 3U, true}}) {
    const GridShape shape = {.grid = {blocks, 1, 1}, .block = {40, 1, 1}, .resident_blocks = 4};
    GatedJob job(shape, virtual_device(4));
    PreviousSlice previous;
    std::vector<bool> skipped;
    for (int i = 0; i < 3; ++i) {
      BlockSlice slice = job.plan.next(length, job.zeros(kStatusBytes));
      slice.join(previous);
      job.launch(slice);
      skipped.push_back(ChainedStatus::read(GatedJob::status_at(slice.gate.status)).skipped);
    }
    EXPECT_THAT(skipped, testing::ElementsAre(false, !finishes, !finishes));
    EXPECT_EQ(*reinterpret_cast<const std::uint32_t*>(interpreter::host_pointer(job.counts)),
              finishes ? 120 : 40);
  }
}

TEST(BlockPlan, AHugeGridWithNoLoopGoesOnWithoutTheGateOnceItsPaceIsKnown) {
  for (const Dimensions grid :
       {Dimensions{1021, 509, 800}, {40'000'001, 1, 1}, {3000, 65535, 1}, {9'000'000, 3, 2}}) {
    GridShape shape = {.grid = grid, .resident_blocks = 1056, .wave_time = 500us, .is_remapped = true};
    shape.ungated = shape.ungated_boxes(50ms);
    const UngatedBoxes boxes = shape.ungated.value();
    BlockPlan plan(shape);
    int gated = 0;
    for (int slices = 0; !plan.finished(); ++slices) {
      // The fifth slice is far too slow, so the sixth may need the gate again.
      const BlockSlice slice = plan.next(50ms, 0);
      const GateParameters& gate = slice.gate;
      ASSERT_TRUE(slice.has_gate || slices > 0);
      ASSERT_EQ((((std::uint64_t{gate.origin[2]} * grid[1]) + gate.origin[1]) * grid[0]) + gate.origin[0] +
                    gate.first,
                plan.done());
      for (std::size_t axis = 0; axis < 3 && !slice.has_gate; ++axis) {
        ASSERT_TRUE(gate.origin[axis] == 0 || (boxes.form.remapped_axes >> axis & 1) != 0);
        ASSERT_LE(gate.origin[axis] + slice.grid[axis], grid[axis]);
        ASSERT_EQ(volume_of(slice.grid), gate.count);
        ASSERT_LE(gate.count, kUngatedMargin * shape.sure_blocks(50ms));
      }
      gated += slice.has_gate ? 1 : 0;
      const std::array<std::uint32_t, kStatusBytes / 4> status = {1, gate.count};
      ASSERT_TRUE(
          plan.absorb(slice, std::as_bytes(std::span(status)), slices == 4 ? 1s : Duration(gate.count)));
    }
    EXPECT_LE(gated, 3);
  }
  EXPECT_FALSE((GridShape{.grid = {1 << 30, 1, 1}, .resident_blocks = 1056}.ungated_boxes(50ms)));
}

TEST(BlockPlan, NoticesAGateThatDidNotRun) {
  BlockPlan plan({.grid = {100, 1, 1}, .resident_blocks = 4});
  const std::array<std::byte, kStatusBytes> untouched{};
  EXPECT_FALSE(plan.absorb(plan.next(1ms, 0), untouched, 1ms));
  EXPECT_EQ(plan.done(), 0);
}

TEST(BlockPlan, BoxesCoverTheLargestGridsAndStaySmall) {
  for (const Dimensions grid : {Dimensions{0x7FFFFFFF, 3, 2}, {3, 65535, 65535}, {70000, 65535, 2}}) {
    BlockPlan plan({.grid = grid, .resident_blocks = 2112, .is_remapped = true});
    int slices = 0;
    for (; !plan.finished(); ++slices) {
      const BlockSlice slice = plan.next(50ms, 0);
      const GateParameters& gate = slice.gate;
      ASSERT_LE(volume_of(slice.grid), kMostGatedBlocks);
      ASSERT_LE(gate.first + gate.count, volume_of(slice.grid));
      ASSERT_EQ((((std::uint64_t{gate.origin[2]} * grid[1]) + gate.origin[1]) * grid[0]) + gate.origin[0] +
                    gate.first,
                plan.done());
      for (std::size_t axis = 0; axis < 3; ++axis)
        ASSERT_LE(gate.origin[axis] + slice.grid[axis], grid[axis]);
      // A block takes 1 ns, so the clock admits 50 million.
      const std::uint32_t admitted = std::min(gate.count, 50'000'000U);
      const std::array<std::uint32_t, kStatusBytes / 4> status = {1, admitted | protocol::kClosed};
      ASSERT_TRUE(plan.absorb(slice, std::as_bytes(std::span(status)), Duration(admitted)));
    }
    EXPECT_LT(slices, 300);
  }
}

}  // namespace
}  // namespace longhaul::slicing
