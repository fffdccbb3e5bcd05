// The waits that LONGHAUL_CPU_STALLS adds.
#include <chrono>
#include <future>
#include <thread>

#include "cpu_driver/settings_fixture.h"

namespace longhaul::cpu_driver {
namespace {

using namespace std::chrono_literals;

// Starts the call on another thread.
std::future<void> start(const Session& session, const std::function<void()>& call) {
  return std::async(std::launch::async, [&session, call] {
    EXPECT_OK(cuCtxSetCurrent(session.context));
    call();
  });
}

bool is_stuck(const std::future<void>& call) { return call.wait_for(50ms) == std::future_status::timeout; }

bool stays_busy(CUstream stream) {
  std::this_thread::sleep_for(50ms);
  return cuStreamQuery(stream) == CUDA_ERROR_NOT_READY;
}

void block_on_value(const Session& session, CUstream stream) {
  EXPECT_OK(cuStreamWaitValue32(stream, session.gate, 1, CU_STREAM_WAIT_VALUE_EQ));
}

TEST(StallsDeathTest, LoadingAndUnloadingWaitForAllWork) {
  expect_with({{kStallsVariable, "loads"}}, [] {
    const Session session;
    CUmodule spare = nullptr, loaded = nullptr;
    ASSERT_OK(cuModuleLoadData(&spare, test_ptx()));
    session.function("append");
    block_on_value(session, Session::new_stream());

    CUstream other = Session::new_stream();
    EXPECT_OK(session.launch("append", session.word, 1, other));
    EXPECT_OK(cuStreamSynchronize(other)) << "a function that is loaded does not wait";

    const std::future<void> calls[] = {
        start(session, [&] { EXPECT_OK(cuModuleLoadData(&loaded, test_ptx())); }),
        start(session, [&] { session.function("count"); }),
        start(session, [&] { EXPECT_OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 4096)); }),
        start(session, [&] { EXPECT_OK(cuModuleUnload(spare)); })};
    for (const std::future<void>& call : calls) EXPECT_TRUE(is_stuck(call));
    session.open_gate();
  });
}

TEST(StallsDeathTest, AWaitingLoadBlocksAllocationsButNotQueries) {
  expect_with({{kStallsVariable, "loads"}}, [] {
    const Session session;
    session.hold(Session::new_stream());
    [[maybe_unused]] const std::future<void> load = start(session, [&] { session.function("count"); });
    std::future<void> allocation;
    // Allocations go through until the other thread has reached the driver.
    for (int tries = 0; tries < 10'000; ++tries) {
      allocation = start(session, [] {
        CUdeviceptr address = 0;
        EXPECT_OK(cuMemAlloc(&address, 4));
      });
      if (is_stuck(allocation)) break;
    }
    EXPECT_TRUE(is_stuck(allocation));
    EXPECT_OK(cuStreamQuery(Session::new_stream()));
    session.open_gate();
  });
}

TEST(StallsDeathTest, BlockedEntriesStarveOtherStreamsOnceEveryQueueHasOne) {
  expect_with({{kStallsVariable, "queues"}, {"CUDA_DEVICE_MAX_CONNECTIONS", "2"}}, [] {
    const Session session;
    CUstream producer = Session::new_stream(), followed = Session::new_stream();
    block_on_value(session, Session::new_stream());
    session.hold(followed);
    EXPECT_OK(session.launch("append", session.word, 1, producer));
    EXPECT_OK(cuStreamSynchronize(Session::new_stream()));
    EXPECT_TRUE(stays_busy(producer)) << "it shares the queue of the wait";
    CUstream lucky = Session::new_stream();
    EXPECT_OK(session.launch("append", session.word, 2, lucky));
    EXPECT_OK(cuStreamSynchronize(lucky)) << "a running kernel does not block its queue";

    EXPECT_OK(session.launch("tally", 0, 0, followed));
    for (int queue = 0; queue < 2; ++queue) {
      CUstream starved = Session::new_stream();
      EXPECT_OK(session.launch("tally", 0, 0, starved));
      EXPECT_TRUE(stays_busy(starved));
    }
    session.open_gate();
    EXPECT_OK(cuCtxSynchronize());
    EXPECT_THAT(Session::download(session.word), testing::ElementsAre(21));
  });
}

TEST(StallsDeathTest, AKernelThatFillsTheGpuKeepsOthersOut) {
  expect_with({{kStallsVariable, "occupancy"}, {kMultiprocessorsVariable, "1"}}, [] {
    Session session;
    const auto hold_blocks = [&](unsigned blocks) {
      std::uint32_t open = 1;
      void* parameters[] = {&session.gate, &open};
      EXPECT_OK(cuLaunchKernel(session.function("await"), blocks, 1, 1, 1, 1, 1, 0, Session::new_stream(),
                               parameters, nullptr));
    };
    CUstream stream = Session::new_stream();
    hold_blocks(31);
    EXPECT_OK(session.launch("append", session.word, 1, stream));
    EXPECT_OK(cuStreamSynchronize(stream));
    hold_blocks(1);
    EXPECT_OK(session.launch("append", session.word, 2, stream));
    EXPECT_TRUE(stays_busy(stream));
    session.open_gate();
    EXPECT_OK(cuStreamSynchronize(stream));
  });
}

TEST(StallsDeathTest, ALargeCopyFromPageableMemoryWaits) {
  expect_with({{kStallsVariable, "copies"}}, [] {
    const Session session;
    const Words words(1 << 20);
    const CUdeviceptr to = Session::upload(words);
    CUstream stream = Session::new_stream();
    block_on_value(session, stream);
    EXPECT_OK(cuMemcpyHtoDAsync(to, words.data(), 1 << 20, stream));
    const std::future<void> large =
        start(session, [&] { EXPECT_OK(cuMemcpyHtoDAsync(to, words.data(), 4 << 20, stream)); });
    EXPECT_TRUE(is_stuck(large));
    session.open_gate();
  });
}

}  // namespace
}  // namespace longhaul::cpu_driver
