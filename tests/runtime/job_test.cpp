// Jobs and their scheduler, on a scripted device and clock.
#include "runtime/job.h"

#include <gtest/gtest.h>

#include <cstring>
#include <deque>
#include <vector>

#include "rewrite/protocol.h"
#include "runtime/scheduler.h"

namespace longhaul::runtime {
namespace {

using namespace std::chrono_literals;
using Progress = SliceRunner::Progress;

TimePoint scripted_time;
TimePoint scripted_clock() { return scripted_time; }

Progress slice_end(std::uint32_t suspended_threads, Duration time) {
  const rewrite::protocol::Status status = {
      .start = 1, .slots = suspended_threads > 0 ? 1U : 0U, .rows = suspended_threads};
  Progress progress = {.kind = Progress::Kind::Ended, .time = time};
  std::memcpy(progress.status.data(), &status, sizeof status);
  return progress;
}

// The slice runs for as long as `script` is empty.
struct Scripted : JobObserver {
  struct Runner : SliceRunner {
    explicit Runner(Scripted& owner) : device(owner) {}
    std::uint64_t arena() const override { return 0x1000; }
    Result<void> start(const rewrite::SliceLaunch&) override {
      return ++device.launches > device.launches_allowed ? fail("no launch") : Result<void>();
    }
    Progress poll() override {
      if (device.script.empty()) return {};
      Progress next = device.script.front();
      device.script.pop_front();
      return next;
    }
    Scripted& device;
  };

  void on_slice(const SliceEnded& slice) override { slices.push_back(slice); }
  void on_abandoned(const Error& error) override { cause = error.message; }

  std::unique_ptr<Job> job() {
    const rewrite::SlicePlan plan(manifest, {.block = {32, 1, 1}}, {});
    return std::make_unique<Job>(plan, std::make_unique<Runner>(*this), 8ms, *this, scripted_clock);
  }

  void submit(Scheduler& scheduler, const Stream& stream) {
    Scheduler::Operation operation(scheduler, stream, Scheduler::Operation::Kind::StartsJob);
    auto started = job();
    ASSERT_TRUE(started->start());
    operation.hand_over(std::move(started));
  }

  rewrite::Manifest manifest = {.kernel = "k", .safepoints = {{}}, .thread_bytes = 16};
  std::deque<Progress> script;
  int launches = 0;
  int launches_allowed = 100;
  std::vector<SliceEnded> slices;
  std::string cause;
};

Stream stream_in(int context, std::uintptr_t handle, bool blocking = true, std::uint64_t thread = 0) {
  return {reinterpret_cast<CUcontext>(std::uintptr_t{16} * context), reinterpret_cast<CUstream>(handle),
          thread, blocking};
}

TEST(Job, LaunchesSlicesUntilNoThreadIsSuspended) {
  Scripted device;
  const auto job = device.job();
  ASSERT_TRUE(job->start());
  EXPECT_EQ(job->advance(), Job::State::Running);
  EXPECT_EQ(device.launches, 1);

  device.script = {slice_end(32, 11ms), slice_end(5, 11ms + 1ns), slice_end(0, 0ms)};
  EXPECT_EQ(job->advance(), Job::State::Running);
  EXPECT_EQ(job->advance(), Job::State::Running);
  scripted_time += 3ms;
  EXPECT_EQ(job->advance(), Job::State::Finished);
  EXPECT_EQ(device.launches, 3);

  ASSERT_EQ(device.slices.size(), 3U);
  EXPECT_EQ(device.slices[1].suspensions, 5U);
  EXPECT_FALSE(device.slices[0].overran);
  EXPECT_TRUE(device.slices[1].overran);
  EXPECT_EQ(device.slices[1].state_bytes, device.slices[0].state_bytes) << "restoring counts too";
  EXPECT_EQ(device.slices[2].time, 3ms) << "the host's clock stands in for the device's";
  EXPECT_TRUE(device.slices[2].last);
}

TEST(Job, AFailedFirstLaunchIsLeftToTheCaller) {
  Scripted device;
  device.launches_allowed = 0;
  EXPECT_FALSE(device.job()->start());
  EXPECT_EQ(device.cause, "");
}

TEST(Scheduler, OnlyAFailureOfOurOwnSpoilsTheContext) {
  const struct {
    Progress progress;
    const char* cause;
  } cases[] = {{{.kind = Progress::Kind::Faulted}, nullptr},
               {{.kind = Progress::Kind::Failed, .cause = {"no copy"}}, "no copy"},
               {{.kind = Progress::Kind::Ended}, "overwritten"},
               {slice_end(1, 1ms), "no launch"}};
  for (const auto& [progress, cause] : cases) {
    Scripted device;
    Scheduler scheduler(scripted_clock);
    device.launches_allowed = 1;
    device.script = {progress};
    const Stream stream = stream_in(1, 1);
    device.submit(scheduler, stream);
    scheduler.wait_for_all();
    EXPECT_EQ(scheduler.error_of(stream.context), cause ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS);
    EXPECT_TRUE(cause ? device.cause.find(cause) != std::string::npos : device.cause.empty()) << device.cause;
    EXPECT_EQ(scheduler.error_of(stream_in(2, 1).context), CUDA_SUCCESS);
    scheduler.forget(stream.context);
    EXPECT_EQ(scheduler.error_of(stream.context), CUDA_SUCCESS);
  }
}

TEST(Scheduler, AWaiterDrivesEveryJobButWaitsOnlyForItsOwn) {
  Scripted mine;
  Scripted other;
  Scheduler scheduler(scripted_clock);
  mine.submit(scheduler, stream_in(1, 64));
  other.submit(scheduler, stream_in(1, 128));
  mine.script = {slice_end(1, 1ms), slice_end(0, 1ms)};
  other.script = {slice_end(1, 1ms)};
  const Scheduler::Operation operation(scheduler, stream_in(1, 64));
  EXPECT_EQ(mine.slices.size(), 2U);
  EXPECT_EQ(other.launches, 2);
  EXPECT_TRUE(scheduler.has_jobs_before(stream_in(1, 128)));
  EXPECT_FALSE(scheduler.has_jobs_before(stream_in(1, 64)));
}

TEST(Scheduler, TheBackgroundThreadSpinsOnlyAroundTheEndOfASlice) {
  Scripted device;
  Scheduler scheduler(scripted_clock);
  EXPECT_EQ(scheduler.tend(), std::nullopt);
  device.submit(scheduler, stream_in(1, 1));
  EXPECT_GT(scheduler.tend(), 0ns);
  scripted_time += 7900us;
  EXPECT_EQ(scheduler.tend(), 0ns);
  scripted_time += 1s;
  EXPECT_GT(scheduler.tend(), 0ns);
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
