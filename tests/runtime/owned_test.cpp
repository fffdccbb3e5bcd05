// The owners of CUDA handles and their pools, with a driver that only counts calls.
#include "runtime/device/owned.h"

#include <gmock/gmock.h>

#include <array>
#include <string_view>
#include <vector>

#include "runtime/device/event_pool.h"
#include "runtime/device/workspace.h"

namespace longhaul::runtime {
namespace {

// Events are numbered from 1.
struct OwnedTest : testing::Test {
  OwnedTest() {
    created = 0;
    destroyed.clear();
  }

  static void* find_call(const char* symbol) {
    const auto create = +[](std::size_t* event, unsigned) { return *event = ++created, CUDA_SUCCESS; };
    const auto destroy = +[](std::size_t event) { return destroyed.push_back(event), CUDA_SUCCESS; };
    if (std::string_view(symbol) == "cuEventCreate") return reinterpret_cast<void*>(create);
    return std::string_view(symbol) == "cuEventDestroy_v2" ? reinterpret_cast<void*>(destroy) : nullptr;
  }

  static inline std::size_t created;
  static inline std::vector<std::size_t> destroyed;
  const driver::Driver api{find_call};
};

TEST_F(OwnedTest, AHandleIsDestroyedOnceUnlessItIsDisowned) {
  {
    std::array<OwnedEvent, 3> events;
    for (OwnedEvent& event : events) ASSERT_EQ(create_event(api, event), CUDA_SUCCESS);
    events[0] = std::move(events[1]);
    EXPECT_THAT(destroyed, testing::ElementsAre(1));
    events[2].disown();
  }
  EXPECT_THAT(destroyed, testing::ElementsAre(1, 2));
}

TEST_F(OwnedTest, APoolReusesEventsOnlyWhileTheirContextLivesAndDestroysNone) {
  auto* const context = reinterpret_cast<CUcontext>(16);
  {
    EventPool pool(api);
    const auto use_two = [&](unsigned flags) {
      std::array<OwnedEvent, 2> events;
      EXPECT_EQ(pool.take(context, flags, events), CUDA_SUCCESS);
      pool.give_back(context, flags, events);
      return created;
    };
    EXPECT_EQ(use_two(CU_EVENT_DEFAULT), 2U);
    EXPECT_EQ(use_two(CU_EVENT_DEFAULT), 2U);
    EXPECT_EQ(use_two(CU_EVENT_DISABLE_TIMING), 4U);
    pool.forget(context);
    EXPECT_EQ(use_two(CU_EVENT_DEFAULT), 6U);
  }
  EXPECT_THAT(destroyed, testing::IsEmpty());
}

// Freeing pinned memory waits for the whole device, which a launch must not do.
TEST_F(OwnedTest, AWorkspaceThatCannotBeMadeFreesNothingAndIsCompletedLater) {
  static std::array<std::byte, 1 << 20> pinned;
  static int allocations;
  static int frees;
  allocations = frees = 0;
  driver::Driver device(find_call);
  device.cuMemHostAlloc = [](void** start, std::size_t, unsigned) {
    return ++allocations, *start = pinned.data(), CUDA_SUCCESS;
  };
  device.cuMemFreeHost = [](void*) { return ++frees, CUDA_SUCCESS; };
  device.cuStreamCreate = [](CUstream* stream, unsigned) { return *stream = CU_STREAM_LEGACY, CUDA_SUCCESS; };
  device.cuMemAlloc_v2 = [](CUdeviceptr*, std::size_t) { return CUDA_ERROR_OUT_OF_MEMORY; };
  {
    WorkspacePool pool(device);
    EXPECT_FALSE(pool.acquire(0));
    EXPECT_FALSE(pool.acquire(0));
    device.cuMemAlloc_v2 = [](CUdeviceptr* start, std::size_t) { return *start = 256, CUDA_SUCCESS; };
    EXPECT_TRUE(pool.acquire(0));
  }
  EXPECT_EQ(allocations, 1);
  EXPECT_EQ(frees, 0);
  EXPECT_THAT(destroyed, testing::IsEmpty());
}

}  // namespace
}  // namespace longhaul::runtime
