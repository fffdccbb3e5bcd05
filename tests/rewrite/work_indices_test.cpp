// Which blocks of a grid a slice starts.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "interpreter/device.h"
#include "rewrite/kernels.h"
#include "slicing/protocol.h"
#include "slicing/slice_plan.h"

namespace longhaul::rewrite {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t kBlocks = 300;
constexpr std::uint32_t kResident = 4;
constexpr std::uint64_t kSeeds = 8;

// Each block adds 1 to its own word of `in` when it starts.
const std::string kSignIn =
    "ld.param.u64 %w, [in]; mov.u32 %y, %ctaid.x; mad.wide.u32 %w, %y, 4, %w; setp.eq.u32 %q, %t, 0;"
    "@%q red.global.add.u32 [%w], 1;";
const std::string kNoLoop = repeated("mad.lo.u32 %x, %x, 5, 1;", 200);

class GridJob {
 public:
  // The plan believes in kResident blocks, whatever the device holds.
  GridJob(const std::string& body, std::uint64_t seed, std::uint32_t really_resident = kResident)
      : device_({.clock = interpreter::ClockKind::Virtual,
                 .seed = seed,
                 .worker_threads = 1,
                 .max_resident_blocks = really_resident}),
        kernel_(rewritten(kSignIn + body).value()),
        plan_(kernel_.manifest, {.grid = {kBlocks, 1, 1}, .block = {64, 1, 1}, .resident_blocks = kResident},
              std::as_bytes(std::span(parameters_))) {}

  const slicing::SlicePlan& plan() const { return plan_; }

  void run_slice(std::chrono::nanoseconds length) {
    const slicing::SliceLaunch slice = plan_.next(arena_, length);
    std::memset(interpreter::host_pointer(arena_), 0, slice.zeroed_bytes);
    launch(slice);
    EXPECT_TRUE(plan_.absorb(status_at(arena_)));
  }

  // Behind a job that had to take 5 later work indices. Returns whether the slice was skipped.
  bool run_behind(const protocol::Status& previous) {
    const std::uint64_t cells = zeros(2 * slicing::kStatusBytes);
    std::memcpy(interpreter::host_pointer(cells), &previous, sizeof previous);
    slicing::PreviousSlice chain = {cells, 5};
    launch(plan_.next_in_chain(arena_, 50ms, cells + slicing::kStatusBytes, chain));
    return slicing::ChainedStatus::read(status_at(chain.status)).skipped;
  }

  // Fails unless they are the first blocks of the grid, and each started once.
  std::uint64_t started_blocks() const {
    std::vector<std::uint32_t> starts(kBlocks);
    std::memcpy(starts.data(), interpreter::host_pointer(parameters_[1]), sizeof starts[0] * kBlocks);
    const auto rest = std::ranges::find_if(starts, [](std::uint32_t count) { return count != 1; });
    EXPECT_EQ(std::count(rest, starts.end(), 0U), starts.end() - rest);
    return static_cast<std::uint64_t>(rest - starts.begin());
  }

 private:
  static std::span<const std::byte, slicing::kStatusBytes> status_at(std::uint64_t address) {
    return std::span<const std::byte, slicing::kStatusBytes>(interpreter::host_pointer(address),
                                                             slicing::kStatusBytes);
  }

  std::uint64_t zeros(std::size_t bytes) {
    const std::uint64_t address = device_.memory().allocate(bytes).value();
    std::memset(interpreter::host_pointer(address), 0, bytes);
    return address;
  }

  void launch(const slicing::SliceLaunch& slice) {
    EXPECT_TRUE(device_.launch(*module_->kernel("k"), {.grid = {slice.blocks, 1, 1},
                                                       .block = {64, 1, 1},
                                                       .dynamic_shared_bytes = slice.dynamic_shared_bytes,
                                                       .parameters = slice.parameters}));
  }

  interpreter::Device device_;
  RewrittenKernel kernel_;
  std::unique_ptr<interpreter::LoadedModule> module_ =
      device_.load(ptx::parse(ptx::print(kernel_.module)).value()).value();
  std::array<std::uint64_t, 2> parameters_ = {zeros(4096), zeros(4096)};
  slicing::SlicePlan plan_;
  std::uint64_t arena_ = zeros(plan_.arena_bytes());
};

// A block takes over 400 ns of the virtual clock, so a slice has time for fewer than 25.
TEST(WorkIndices, BlocksThatCannotSuspendStopStartingOnceTheSliceIsOver) {
  for (std::uint64_t seed = 1; seed <= kSeeds; ++seed) {
    GridJob job(kNoLoop, seed);
    for (std::uint64_t before = 0; !job.plan().finished(); before = job.started_blocks()) {
      job.run_slice(10us);
      ASSERT_EQ(job.started_blocks(), job.plan().progress().started_blocks);
      ASSERT_GT(job.started_blocks(), before);
      ASSERT_LE(job.started_blocks() - before, 25 + kResident);
    }
    EXPECT_EQ(job.started_blocks(), kBlocks);
  }
}

TEST(WorkIndices, NoBlockStartsInThePlaceOfOneThatSuspended) {
  for (std::uint64_t seed = 1; seed <= kSeeds; ++seed) {
    GridJob job("Wait: ld.volatile.global.u32 %y, [%o+1024]; setp.eq.u32 %p, %y, 0; @%p bra Wait;", seed);
    job.run_slice(10us);
    EXPECT_EQ(job.plan().suspensions(), 64 * kResident);
    EXPECT_EQ(job.started_blocks(), kResident);
    EXPECT_EQ(job.plan().progress().started_blocks, kResident);
  }
}

TEST(WorkIndices, NoBlockStartsBehindAnUnfinishedJobEvenIfItComesBeforeTheFirstWave) {
  for (std::uint64_t seed = 1; seed <= kSeeds; ++seed) {
    for (const protocol::Status& previous : {protocol::Status{.later_work_indices = 4 | protocol::kClosed},
                                             {.later_work_indices = 5, .slots = 1}}) {
      GridJob job(kNoLoop, seed, 8 * kResident);
      EXPECT_TRUE(job.run_behind(previous));
      EXPECT_EQ(job.started_blocks(), 0U);
    }
  }
}

TEST(WorkIndices, AllBlocksStartBehindAJobThatFinishedAsItsSliceEnded) {
  for (std::uint64_t seed = 1; seed <= kSeeds; ++seed) {
    GridJob job(kNoLoop, seed, 8 * kResident);
    EXPECT_FALSE(job.run_behind({.later_work_indices = 5 | protocol::kClosed | protocol::kChecked}));
    EXPECT_EQ(job.started_blocks(), kBlocks);
  }
}

}  // namespace
}  // namespace longhaul::rewrite
