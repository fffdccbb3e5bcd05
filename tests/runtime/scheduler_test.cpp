// The scheduler, on scripted jobs and a driver that has no calls.
#include "runtime/ordering/scheduler.h"

#include <gmock/gmock.h>

#include "runtime/scripted.h"

namespace longhaul::runtime {
namespace {

using testing::ElementsAre;
using When = Scheduler::DirectCall::When;

Stream stream_in(int context, std::uintptr_t handle, bool blocking = true, std::uint64_t thread = 0) {
  return {reinterpret_cast<CUcontext>(std::uintptr_t{16} * context), reinterpret_cast<CUstream>(handle),
          thread, blocking};
}

class ScriptedLaunch : public Operation {
 public:
  ScriptedLaunch(Scripted& device, bool chains) : device_(device), chains_(chains) {}

  bool can_join_chain(const DeviceStream&) const override { return chains_ && device_.chain_is_open; }
  bool join_chain(DeviceStream& device_stream) override { return issue(device_stream) == CUDA_SUCCESS; }
  CUresult issue(DeviceStream&) override {
    job_ = device_.job();
    return job_->start() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  }
  Job* job() override { return job_.get(); }

 private:
  Scripted& device_;
  bool chains_;
  std::unique_ptr<Job> job_;
};

struct SchedulerTest : testing::Test {
  void launch(Scripted& device, const Stream& stream, bool chains = false) {
    ASSERT_EQ(scheduler.submit(stream, std::make_unique<ScriptedLaunch>(device, chains)), CUDA_SUCCESS);
  }

  CUresult call(const Stream& stream, const std::string& name, CUresult result = CUDA_SUCCESS) {
    const auto issue = [=, this](CUstream) {
      calls.push_back(name);
      return result;
    };
    return scheduler.submit(stream, std::make_unique<Call>(issue, [=, this](CUstream, CUresult) {
                              calls.push_back("no " + name);
                            }));
  }

  // This driver's contexts never fault.
  static void* find_call(const char* symbol) {
    const auto succeed = +[] { return CUDA_SUCCESS; };
    const std::string_view name = symbol;
    return name == "cuStreamCreate" || name == "cuStreamQuery" ? reinterpret_cast<void*>(succeed) : nullptr;
  }

  const driver::Driver api{find_call};
  std::vector<CUresult> late_failures;
  Scheduler scheduler{
      api, scripted_clock, {[](bool) {}, [this](CUresult result) { late_failures.push_back(result); }}};
  std::vector<std::string> calls;
  const Stream legacy = stream_in(1, 1);
  const Stream first = stream_in(1, 64);
  const Stream second = stream_in(1, 128);
};

TEST_F(SchedulerTest, OnlyAFailureOfOurOwnSpoilsTheContext) {
  const struct {
    Progress progress;
    const char* cause;
  } cases[] = {{{.kind = Progress::Kind::Faulted}, nullptr},
               {{.kind = Progress::Kind::Failed, .cause = {"no copy"}}, "no copy"},
               {{.kind = Progress::Kind::Ended}, "overwritten"},
               {slice_end(1, 1ms), "no launch"}};
  for (const auto& [progress, cause] : cases) {
    Scripted device;
    device.launches_allowed = 1;
    launch(device, legacy);
    call(legacy, "copy");
    device.script = {progress};
    scheduler.wait_for_all();
    EXPECT_EQ(calls.back(), cause ? "no copy" : "copy");
    EXPECT_EQ(scheduler.errors().take(legacy.context), cause ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS);
    EXPECT_EQ(scheduler.errors().lasting(legacy.context), cause ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS);
    EXPECT_TRUE(cause ? device.cause.find(cause) != std::string::npos : device.cause.empty()) << device.cause;
    EXPECT_EQ(scheduler.errors().lasting(stream_in(2, 1).context), CUDA_SUCCESS);
    scheduler.forget(legacy.context);
    EXPECT_EQ(scheduler.errors().lasting(legacy.context), CUDA_SUCCESS);
  }
}

TEST_F(SchedulerTest, AWaiterDrivesEveryJobButWaitsOnlyForItsOwn) {
  Scripted mine;
  Scripted other;
  launch(mine, first);
  launch(other, second);
  mine.script = {slice_end(1, 1ms), slice_end(0, 1ms)};
  other.script = {slice_end(1, 1ms)};
  EXPECT_FALSE(Scheduler::DirectCall(scheduler, first, When::OnlyNow));
  EXPECT_TRUE(Scheduler::DirectCall(scheduler, first, When::AfterWaiting));
  EXPECT_EQ(mine.slices.size(), 2U);
  EXPECT_EQ(other.launches, 2);
  EXPECT_TRUE(scheduler.has_work_before(second));
  EXPECT_FALSE(scheduler.has_work_before(first));
}

TEST_F(SchedulerTest, TheLegacyStreamOrdersBlockingStreamsThroughItself) {
  Scripted device;
  launch(device, first);
  call(second, "early");
  call(legacy, "legacy");
  call(second, "late");
  call(stream_in(1, 256, false), "free");
  call(first, "last");
  EXPECT_THAT(calls, ElementsAre("early", "free"));
  device.script = {slice_end(0, 1ms)};
  scheduler.wait_for_all();
  ASSERT_EQ(calls.size(), 5U);
  EXPECT_EQ(calls[2], "legacy");
  EXPECT_TRUE(scheduler.is_idle());
}

TEST_F(SchedulerTest, LaunchesChainedBehindAJobThatSuspendsAreMadeAgain) {
  Scripted slow;
  Scripted quick;
  launch(slow, first, true);
  launch(quick, first, true);
  EXPECT_EQ(quick.launches, 1);
  quick.chain_is_open = false;
  slow.script = {slice_end(1, 1ms)};
  scheduler.poll();
  EXPECT_EQ(quick.launches, 1);
  slow.script = quick.script = {slice_end(0, 1ms)};
  scheduler.wait_for(first);
  EXPECT_EQ(quick.launches, 2);
  EXPECT_EQ(quick.slices.size(), 1U);
}

TEST_F(SchedulerTest, AnErrorGoesToTheCallOrElseToTheNextSynchronisingOne) {
  EXPECT_EQ(call(first, "now", CUDA_ERROR_INVALID_VALUE), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(scheduler.errors().take(first.context), CUDA_SUCCESS);
  Scripted device;
  launch(device, first);
  EXPECT_EQ(call(first, "later", CUDA_ERROR_INVALID_HANDLE), CUDA_SUCCESS);
  device.script = {slice_end(0, 1ms)};
  scheduler.wait_for(first.context);
  EXPECT_THAT(late_failures, ElementsAre(CUDA_ERROR_INVALID_HANDLE));
  EXPECT_EQ(scheduler.errors().take(first.context), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(scheduler.errors().take(first.context), CUDA_SUCCESS);
}

TEST_F(SchedulerTest, TheBackgroundThreadSpinsOnlyAroundTheEndOfASlice) {
  Scripted device;
  EXPECT_EQ(scheduler.poll_in_background(), std::nullopt);
  launch(device, legacy);
  EXPECT_GT(scheduler.poll_in_background(), 0ns);
  EXPECT_GT(scheduler.poll_in_background(), 0ns);
  scripted_time += 7900us;
  EXPECT_EQ(scheduler.poll_in_background(), 0ns);
  scripted_time += 1s;
  EXPECT_GT(scheduler.poll_in_background(), 0ns);
}

TEST(Stream, FollowsTheRulesOfTheDefaultStreams) {
  const Stream legacy = stream_in(1, 1);
  const Stream per_thread = stream_in(1, 2, true, 1);
  const Stream blocking = stream_in(1, 64);
  const Stream free = stream_in(1, 128, false);
  const struct {
    Stream a, b;
    bool ordered;
  } cases[] = {{legacy, legacy, true},           {free, free, true},
               {per_thread, per_thread, true},   {legacy, blocking, true},
               {legacy, per_thread, true},       {legacy, free, false},
               {blocking, per_thread, false},    {blocking, stream_in(1, 256), false},
               {legacy, stream_in(2, 1), false}, {per_thread, stream_in(1, 2, true, 2), false}};
  for (const auto& test : cases) {
    EXPECT_EQ(are_ordered(test.a, test.b), test.ordered) << &test - cases;
    EXPECT_EQ(are_ordered(test.b, test.a), test.ordered) << &test - cases;
  }
}

}  // namespace
}  // namespace longhaul::runtime
