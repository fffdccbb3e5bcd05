// Jobs of the `blocks` method on the CPU device, which runs the gate as PTX. The clock is the test's own.
#include "runtime/slicers/blocks/block_slicer.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "platform/temporary_folder.h"
#include "runtime/device/jit_options.h"
#include "runtime/slicers/blocks/gate_verdict.h"
#include "slicing/gated_body.h"

namespace longhaul::runtime {
namespace {

using namespace std::chrono_literals;
using Kind = Slicer::Progress::Kind;

TimePoint posed_time;

// Makes the block's first thread wait, for at most 20 s, until the word at `address` is not 0.
std::string wait_for(const std::string& address) {
  return R"({ .reg .b64 %now, %end; mov.u64 %end, %globaltimer; add.u64 %end, %end, 20000000000;
    @!%first bra waited;
    spin: ld.volatile.global.u32 %j, [)" +
         address + R"(]; mov.u64 %now, %globaltimer;
    setp.eq.u32 %more, %j, 0; setp.lt.and.u64 %more, %now, %end, %more; @%more nanosleep.u32 1000; @%more bra spin;
    waited: })";
}

struct BlockJobs : testing::Test {
  static constexpr std::uint32_t kBlocks = 12;
  static constexpr std::uint32_t kWave = 3;

  BlockJobs() {
    EXPECT_EQ(api.cuDevicePrimaryCtxRetain(&handle, 0), CUDA_SUCCESS);
    EXPECT_EQ(api.cuCtxSetCurrent(handle), CUDA_SUCCESS);
    context = Context::inspect(api, handle, {}).value();
    EXPECT_EQ(
        api.cuMemHostAlloc(reinterpret_cast<void**>(&words), 4 * (kBlocks + 1), CU_MEMHOSTALLOC_DEVICEMAP),
        CUDA_SUCCESS);
    std::fill_n(words, kBlocks + 1, 0);
    stream.emplace(api, stand_ins, Stream::describe(api, nullptr, false));
    EXPECT_TRUE(stream->reserve(context, 0));
  }
  ~BlockJobs() override {
    stream.reset();
    EXPECT_EQ(api.cuDevicePrimaryCtxReset_v2(0), CUDA_SUCCESS);
  }

  BlockSlicer& start(const std::string& body, Slicer::FirstSlice first = Slicer::FirstSlice::Alone) {
    auto copy = std::make_shared<GatedCopy>(api, "gate",
                                            jit_compile(api, slicing::gated_body(body).c_str(), {}).value());
    EXPECT_TRUE(copy->find_function());
    const auto bytes = std::as_bytes(std::span(&words, 1));
    saved.emplace(Launch{}, layout, std::vector(bytes.begin(), bytes.end()));
    const slicing::GridShape shape = {.grid = {kBlocks, 1, 1}, .block = {32, 1, 1}, .resident_blocks = kWave};
    slicer.emplace(*context, GatedLaunch{.copy = copy, .shape = shape, .may_wait = true}, *saved,
                   BlockSlicer::Terms{.patience = 50ms,
                                      .on_long_block = [this] { ++long_blocks; },
                                      .clock = [] { return posed_time; }});
    slicer->begin(*stream, first, {});
    return *slicer;
  }

  // Polls until the slice ends or `until` holds. Each poll moves the clock on by `step`.
  Slicer::Progress poll(Duration step, const std::function<bool()>& until = [] { return false; }) {
    for (const TimePoint end = steady_now() + 15s; steady_now() < end && !until();
         std::this_thread::sleep_for(200us)) {
      posed_time += step;
      stream->fetch_statuses(false);
      if (const Slicer::Progress progress = slicer->poll(); progress.kind != Kind::Running) return progress;
    }
    return {};
  }

  // Runs slices of one wave until the job ends, and returns how many launches each had.
  std::vector<std::uint32_t> finish(Duration step) {
    std::vector<std::uint32_t> launches;
    for (Slicer::Progress progress; !progress.is_last;) {
      EXPECT_TRUE(slicer->launch_slice(0ns));
      progress = poll(step);
      if (progress.kind != Kind::Ended) return {};
      launches.push_back(progress.launches);
    }
    return launches;
  }

  std::vector<std::uint32_t> counts() const { return {words, words + kBlocks}; }

  const CUresult initialised = cuInit(0);
  const driver::Driver& api = *driver::Driver::load().value();
  CUcontext handle = nullptr;
  std::shared_ptr<Context> context;
  std::uint32_t* words = nullptr;  // Each block has one, and the last is the host's flag.
  StandInPool stand_ins{api};
  std::optional<DeviceStream> stream;
  const std::vector<slicing::Parameter> layout = {{0, 8}};
  std::optional<SavedLaunch> saved;
  std::optional<BlockSlicer> slicer;
  int long_blocks = 0;
};

TEST_F(BlockJobs, RunEachBlockOnceAndShowTheirProgress) {
  ASSERT_TRUE(start(slicing::kCountThreads).launch_slice(0ns));
  EXPECT_FALSE(poll(0ns).is_last);
  EXPECT_EQ(slicer->survey().value().fraction, 0.25);
  EXPECT_THAT(finish(0ns), testing::ElementsAre(1, 1, 1));
  EXPECT_THAT(counts(), testing::Each(32));
  EXPECT_EQ(long_blocks, 0);
}

TEST_F(BlockJobs, ABlockThatWaitsForTheLastOneIsFreed) {
  const std::string body =
      "setp.eq.and.u32 %first, %block, 0, %first;" + wait_for("%out+44") + slicing::kCountThreads;
  start(body);
  EXPECT_THAT(finish(100ms), testing::ElementsAre(4));
  EXPECT_THAT(counts(), testing::Each(32));
  EXPECT_GE(long_blocks, 1);

  // The launches behind a chained slice have skipped themselves, so the job must not seem to end in that
  // slice.
  std::fill_n(words, kBlocks, 0);
  start(body, Slicer::FirstSlice::Chained);
  EXPECT_THAT(finish(100ms), testing::ElementsAre(4, 0));
  EXPECT_THAT(counts(), testing::Each(32));
}

TEST_F(BlockJobs, TheStatusOfAnEarlierSliceIsNotTakenForThatOfOneWhichHasNotStarted) {
  ASSERT_TRUE(start(slicing::kCountThreads).launch_slice(0ns));
  ASSERT_EQ(poll(0ns).kind, Kind::Ended);
  ASSERT_EQ(api.cuStreamWaitValue32_v2(nullptr, reinterpret_cast<CUdeviceptr>(&words[kBlocks]), 1, 0),
            CUDA_SUCCESS);
  ASSERT_TRUE(slicer->launch_slice(0ns));
  int polls = 0;
  poll(100ms, [&] { return ++polls > 100; });
  EXPECT_EQ(words[2 * kWave], 0);
  EXPECT_EQ(long_blocks, 0);
  std::atomic_ref<std::uint32_t>{words[kBlocks]}.store(1);
  EXPECT_EQ(poll(0ns).launches, 1);
  EXPECT_THAT(finish(0ns), testing::ElementsAre(1, 1));
  EXPECT_THAT(counts(), testing::Each(32));
}

TEST_F(BlockJobs, AJobThatWaitsForTheHostCanBeLeftToTheDriver) {
  ASSERT_TRUE(start(wait_for("%out+48") + slicing::kCountThreads).launch_slice(0ns));
  poll(100ms, [&] { return slicer->is_stuck(); });
  ASSERT_TRUE(slicer->is_stuck());
  ASSERT_TRUE(slicer->launch_rest());
  slicer.reset();
  EXPECT_THAT(counts(), testing::Each(0));
  std::atomic_ref<std::uint32_t>{words[kBlocks]}.store(1);
  ASSERT_EQ(api.cuStreamSynchronize(nullptr), CUDA_SUCCESS);
  EXPECT_THAT(counts(), testing::Each(32));
}

TEST(GateVerdict, IsRememberedUnlessTheTestCouldNotRun) {
  const auto folder = platform::TemporaryFolder::create().value();
  const store::Cache cache(folder.path());
  const auto verdict = [&](const char* subject, const char* line) {
    const auto result = remembered_verdict(cache, subject, {{"echo", line}});
    return result ? "" : result.error().message;
  };
  EXPECT_EQ(verdict("a", "cuInit failed"), "it could not run: cuInit failed");
  EXPECT_EQ(verdict("a", "passed"), "");
  EXPECT_EQ(verdict("a", "failed: never asked"), "");
  EXPECT_EQ(verdict("b", "failed: 9 blocks ran"), "it failed: 9 blocks ran");
  EXPECT_EQ(verdict("b", "passed"), "it failed: 9 blocks ran");
}

}  // namespace
}  // namespace longhaul::runtime
