#include "checkpoint/device/host_memory.h"

#include <gtest/gtest.h>

#include "platform/address_space.h"

namespace longhaul::checkpoint {
namespace {

TEST(HostMemory, TellsPinnedPageableAndTheDriversMemoryApart) {
  using Pointer = HostMemory::Pointer;
  driver::Driver api([](const char* /*symbol*/) { return nullptr; });
  api.cuPointerGetAttribute = [](auto... /*unused*/) { return CUDA_ERROR_INVALID_VALUE; };
  constexpr std::uint64_t kPage = 64 << 10;
  const std::uint64_t start = platform::reserve_addresses(0x4000'0000'0000, 3 * kPage);
  ASSERT_TRUE(platform::back_addresses(start, 2 * kPage, true));
  HostMemory memory;
  memory.open(api, true);
  memory.add(reinterpret_cast<void*>(start), start, kPage);

  EXPECT_EQ(memory.classify(start + 8), Pointer::ToPinned);
  EXPECT_EQ(memory.classify(start - 8), Pointer::Suspect);
  EXPECT_EQ(memory.classify(start + kPage), Pointer::Suspect);
  EXPECT_EQ(memory.classify(start + kPage + 8), Pointer::ToPageable);
  EXPECT_EQ(memory.classify(start + (2 * kPage)), Pointer::Suspect);
  EXPECT_EQ(memory.classify(Heap::kAddresses.start), Pointer::None);
  EXPECT_EQ(memory.classify(12345), Pointer::None);
  platform::release_addresses(start, 3 * kPage);
}

}  // namespace
}  // namespace longhaul::checkpoint
