// The owners of CUDA handles and the pool of events, with a driver that only counts events.
#include "runtime/device/owned.h"

#include <gmock/gmock.h>

#include <array>
#include <string_view>
#include <vector>

#include "runtime/device/event_pool.h"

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

}  // namespace
}  // namespace longhaul::runtime
