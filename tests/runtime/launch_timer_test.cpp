// The timer of unsliced launches, with a driver whose events are scripted.
#include "runtime/timing/launch_timer.h"

#include <gmock/gmock.h>

#include "platform/set_environment.h"
#include "runtime/scripted.h"

namespace longhaul::runtime {
namespace {

// Events are numbered from 1, and complete in the order of their records.
struct FakeEvents {
  std::vector<std::size_t> latest_record = {0};
  std::size_t records = 0;
  std::size_t completed = 0;
  std::size_t flushes = 0;
  float milliseconds = 0;
} fake_events;

void* find_event_call(const char* symbol) {
  static const std::map<std::string_view, void*> calls = {
      {"cuEventCreate", reinterpret_cast<void*>(+[](std::size_t* event, unsigned) {
         *event = fake_events.latest_record.size();
         fake_events.latest_record.push_back(0);
         return CUDA_SUCCESS;
       })},
      {"cuEventRecord", reinterpret_cast<void*>(+[](std::size_t event, CUstream) {
         fake_events.latest_record[event] = ++fake_events.records;
         return CUDA_SUCCESS;
       })},
      {"cuEventQuery", reinterpret_cast<void*>(+[](std::size_t event) {
         return fake_events.latest_record[event] <= fake_events.completed ? CUDA_SUCCESS
                                                                          : CUDA_ERROR_NOT_READY;
       })},
      {"cuStreamQuery", reinterpret_cast<void*>(+[](CUstream) {
         ++fake_events.flushes;
         return CUDA_ERROR_NOT_READY;
       })},
      {"cuEventElapsedTime", reinterpret_cast<void*>(+[](float* time, std::size_t, std::size_t) {
         *time = fake_events.milliseconds;
         return CUDA_SUCCESS;
       })}};
  const auto found = calls.find(symbol);
  return found == calls.end() ? nullptr : found->second;
}

struct LaunchTimerTest : testing::Test {
  LaunchTimerTest() { fake_events = {}; }

  // Returns how many events the launches recorded.
  std::size_t launch(run_folder::KernelStats& kernel, std::uint64_t blocks, int times = 1) {
    const std::size_t before = fake_events.records;
    for (int i = 0; i < times; ++i) timer.run(kernel, blocks, {}, [] { return CUDA_SUCCESS; });
    return fake_events.records - before;
  }

  // Lets the launches run for `time`, and returns the warnings that were printed.
  std::string run_for(Duration time, bool ends) {
    timer.end_group();
    fake_events.milliseconds = std::chrono::duration<float, std::milli>(time).count();
    fake_events.completed = fake_events.records - (ends ? 0 : 1);
    testing::internal::CaptureStderr();
    timer.collect();
    scripted_time += time;
    timer.collect();
    return testing::internal::GetCapturedStderr();
  }

  const driver::Driver api{find_event_call};
  run_folder::Settings settings;
  run_folder::RunStats run_stats{""};
  RunControl control{settings, scripted_clock};
  LaunchTimer timer{api, control, settings, scripted_clock, [] {}};
  run_folder::KernelStats& first = run_stats.row("first", &slicing::reasons::kCluster);
  run_folder::KernelStats& second = run_stats.row("second", &slicing::reasons::kCluster);
};

TEST_F(LaunchTimerTest, NoEventOfAContextThatIsGoneIsUsedAgain) {
  launch(first, 10);
  run_for(10us, true);
  ASSERT_EQ(launch(first, 10, 2), 1U) << "a group is open";
  const std::vector<std::size_t> dead = fake_events.latest_record;
  timer.forget(nullptr);
  launch(first, 10, 2);
  launch(second, 10);
  run_for(10us, true);
  EXPECT_TRUE(std::equal(dead.begin(), dead.end(), fake_events.latest_record.begin()));
  EXPECT_GT(fake_events.latest_record.size(), dead.size());
}

TEST_F(LaunchTimerTest, ALaunchThatRunsOutOfMemoryIsMadeAgainIfThereIsRoom) {
  bool has_idle_memory = true;
  LaunchTimer retrying(
      api, control, settings, scripted_clock, [] {}, [&] { return std::exchange(has_idle_memory, false); });
  EXPECT_EQ(
      retrying.run(first, 1, {}, [&] { return has_idle_memory ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS; }),
      CUDA_SUCCESS);
  EXPECT_EQ(retrying.run(first, 1, {}, [] { return CUDA_ERROR_OUT_OF_MEMORY; }), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(LaunchTimerTest, OnlyLaunchesThatWereBriefBeforeShareTheirEvents) {
  EXPECT_EQ(launch(first, 10), 2U);
  run_for(10us, true);
  EXPECT_EQ(launch(second, 10), 2U);
  run_for(5ms, true);

  EXPECT_EQ(launch(first, 10, 32), 1U);
  EXPECT_EQ(run_for(1s, true), "") << "the host may have paused between the launches";
  EXPECT_EQ(launch(first, 11), 2U);
  EXPECT_EQ(launch(second, 10), 2U);
}

TEST_F(LaunchTimerTest, ABoundIsDistrustedOnlyIfOneLaunchOutlastsASlice) {
  run_folder::KernelStats& proved = run_stats.row("proved", nullptr);
  launch(proved, 1);
  run_for(10us, true);
  EXPECT_EQ(launch(proved, 1, 100), 1U);
  run_for(60ms, false);
  run_for(1ms, true);
  EXPECT_TRUE(proved.is_bound_trusted());
  EXPECT_EQ(launch(proved, 1), 2U);
  run_for(60ms, true);
  EXPECT_FALSE(proved.is_bound_trusted());
}

TEST_F(LaunchTimerTest, OneSlowLaunchIsForgottenUnlessItOutlastedASlice) {
  launch(first, 1);
  run_for(5ms, true);
  launch(second, 1);
  run_for(51ms, true);
  for (int brief = 0; brief < 32; ++brief) {
    EXPECT_EQ(launch(first, 1) + launch(second, 1), 4U);
    run_for(10us, true);
  }
  EXPECT_EQ(launch(second, 1, 10), 20U);
  EXPECT_EQ(launch(first, 1, 10), 1U);
}

TEST_F(LaunchTimerTest, AKernelThatIsOftenSlowIsAlwaysTimed) {
  for (int count = 0; count < 100; ++count) {
    EXPECT_EQ(launch(first, 1), 2U);
    run_for(count % 30 == 0 ? 5000us : 10us, true);
  }
}

TEST_F(LaunchTimerTest, BriefWorkJoinsAGroupOnItsOwnStreamWhileThereIsRoom) {
  launch(first, 1);
  run_for(10us, true);
  const auto work = [&](const Stream& stream, int times) {
    const std::size_t before = fake_events.records;
    for (int i = 0; i < times; ++i) timer.before_brief_work(stream);
    return fake_events.records - before;
  };
  EXPECT_EQ(work({}, 1), 0U);
  EXPECT_EQ(launch(first, 1), 1U);
  EXPECT_EQ(work({}, 255), 0U);
  EXPECT_EQ(work({}, 1), 1U);
  EXPECT_EQ(launch(first, 1), 1U);
  EXPECT_EQ(work({.handle = CU_STREAM_PER_THREAD}, 1), 1U);
}

TEST_F(LaunchTimerTest, AGroupShouldTakeHalfASliceAtMost) {
  launch(first, 1);
  run_for(10us, true);
  launch(second, 1);
  run_for(600us, true);
  EXPECT_EQ(launch(first, 1, 256), 1U);
  EXPECT_EQ(launch(second, 1, 41), 2U);
  EXPECT_EQ(launch(second, 1), 2U);
}

TEST_F(LaunchTimerTest, AKernelThatWasThoughtShortAndIsNotLosesThatTrust) {
  run_folder::KernelStats& bounded = run_stats.row("bounded", nullptr);
  launch(bounded, 1);
  run_for(10us, true);
  EXPECT_TRUE(bounded.is_bound_trusted());
  launch(bounded, 1);
  run_for(1s, false);
  EXPECT_FALSE(bounded.is_bound_trusted());
}

TEST_F(LaunchTimerTest, AKernelThatTurnsLongInAGroupIsNamedWhileItRuns) {
  launch(first, 1);
  launch(second, 1);
  run_for(10us, true);
  launch(first, 1);
  launch(second, 1);
  EXPECT_THAT(run_for(1s, false), testing::HasSubstr("one of first, second has run for more than 50ms"));
  run_for(1s, true);

  EXPECT_EQ(launch(second, 1), 2U);
  EXPECT_THAT(run_for(1s, false), testing::HasSubstr("warning: second has run for more than 50ms"));
}

TEST_F(LaunchTimerTest, WhereLaunchesAreBatchedEachIsFlushedAndFewAreQueued) {
  platform::set_environment(run_folder::kBatchingVariable, "on");
  QueueBound bound(api, settings, scripted_clock);
  const auto fill = [&](bool is_brief, const Stream& stream = {}) {
    int launches = 0;
    for (; launches < 100 && bound.has_room(stream); ++launches) bound.after_launch(stream, is_brief);
    return launches;
  };
  EXPECT_EQ(fill(false), 4);
  EXPECT_EQ(fake_events.flushes, 4U);
  fake_events.completed = 1;
  EXPECT_EQ(fill(false), 2);
  EXPECT_EQ(fill(true, {.handle = CU_STREAM_PER_THREAD}), 64);

  scripted_time += QueueBound::kPatience;
  EXPECT_EQ(fill(false), 100) << "the stream may be waiting for the host";
  fake_events.completed = fake_events.records;
  EXPECT_EQ(fill(false), 4);
  platform::set_environment(run_folder::kBatchingVariable, std::nullopt);
}

}  // namespace
}  // namespace longhaul::runtime
