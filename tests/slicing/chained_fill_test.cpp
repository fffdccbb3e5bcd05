#include "slicing/chained_fill.h"

#include <gtest/gtest.h>

#include <cstring>

#include "interpreter/device.h"
#include "ptx/parser.h"
#include "slicing/protocol.h"

namespace longhaul::slicing {
namespace {

struct ChainedFillTest : testing::Test {
  static constexpr std::size_t kBytes = 256;

  // Behind a job that had to take 5 later work indices. Returns the memory, which held dots.
  std::string fill(std::size_t first, std::size_t end, const protocol::Status& previous) {
    std::memset(interpreter::host_pointer(memory), '.', kBytes);
    std::memset(interpreter::host_pointer(cells), 0, 2 * kStatusBytes);
    std::memcpy(interpreter::host_pointer(cells), &previous, sizeof previous);
    ChainedFill parameter = {memory + first, memory + end, 'a' | 'b' << 8 | 'c' << 16 | 'd' << 24};
    PreviousSlice chain = {cells, 5};
    parameter.join(cells + kStatusBytes, chain);
    EXPECT_EQ(chain.status, cells + kStatusBytes);
    EXPECT_TRUE(device.launch(
        *module->kernel(ChainedFill::kKernel),
        {.grid = {2, 1, 1}, .block = {2, 1, 1}, .parameters = std::as_bytes(std::span(&parameter, 1))}));
    return {reinterpret_cast<const char*>(interpreter::host_pointer(memory)), kBytes};
  }

  bool was_skipped() const {
    const auto* status = reinterpret_cast<const std::byte*>(interpreter::host_pointer(cells + kStatusBytes));
    return ChainedStatus::read(std::span<const std::byte, kStatusBytes>(status, kStatusBytes)).skipped;
  }

  interpreter::Device device{{.worker_threads = 1}};
  std::uint64_t memory = device.memory().allocate(kBytes).value();
  std::uint64_t cells = device.memory().allocate(2 * kStatusBytes).value();
  std::unique_ptr<interpreter::LoadedModule> module =
      device.load(ptx::parse(ChainedFill::ptx()).value()).value();
};

TEST_F(ChainedFillTest, WritesExactlyItsBytes) {
  for (std::size_t first = 0; first <= 17; ++first) {
    for (const std::size_t bytes : {1, 2, 15, 16, 17, 48, 64, 200}) {
      std::string expected(kBytes, '.');
      for (std::size_t i = first; i < first + bytes; ++i) expected[i] = "abcd"[i % 4];
      for (const std::uint32_t flags : {0U, protocol::kChecked, protocol::kChecked | protocol::kClosed}) {
        EXPECT_EQ(fill(first, first + bytes, {.later_work_indices = 5 | flags}), expected);
        EXPECT_FALSE(was_skipped());
      }
    }
  }
}

TEST_F(ChainedFillTest, DoesNothingBehindAnUnfinishedJob) {
  for (const protocol::Status& previous : {protocol::Status{.later_work_indices = 4},
                                           {.later_work_indices = 5, .slots = 1},
                                           {.slots = protocol::kSkipped}}) {
    EXPECT_EQ(fill(0, kBytes, previous), std::string(kBytes, '.'));
    EXPECT_TRUE(was_skipped());
  }
}

}  // namespace
}  // namespace longhaul::slicing
