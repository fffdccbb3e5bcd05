#include "runtime/jobs/job.h"

#include <gtest/gtest.h>

#include "runtime/scripted.h"

namespace longhaul::runtime {
namespace {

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

TEST(Job, AShortOneIsNeverListed) {
  Scripted device;
  const auto job = device.job();
  ASSERT_TRUE(job->start());
  device.script = {slice_end(0, 3us)};
  EXPECT_EQ(job->advance(), Job::State::Finished);
  EXPECT_EQ(device.control.run().last_id, 0U);
}

TEST(Job, APauseHoldsItBetweenSlicesAndDoesNotCountTowardsTheTimeout) {
  Scripted device({.timeout = 20ms});
  const run_folder::StatusPage& page = device.control.page();
  const auto job = device.job();
  const auto run_slice = [&] {
    scripted_time += 8ms;
    device.script = {slice_end(32, 8ms)};
    return job->advance();
  };
  ASSERT_TRUE(job->start());
  device.control.run().paused = true;
  EXPECT_EQ(page.busy_jobs, 1U);
  EXPECT_EQ(run_slice(), Job::State::Running);
  EXPECT_EQ(page.busy_jobs, 0U);
  scripted_time += 1h;
  EXPECT_EQ(job->advance(), Job::State::Running);
  EXPECT_TRUE(job->is_resting());
  EXPECT_EQ(page.statuses().at(0).elapsed(scripted_time), 8ms);
  EXPECT_EQ(device.launches, 1);

  device.control.run().paused = false;
  EXPECT_EQ(job->advance(), Job::State::Running);
  scripted_time += 1h;  // Time for which the process was stopped does not count either.
  EXPECT_EQ(run_slice(), Job::State::Running);
  EXPECT_EQ(run_slice(), Job::State::Cancelled);
  EXPECT_EQ(device.launches, 3);
  EXPECT_TRUE(page.statuses().empty());
}

TEST(Job, ACancelConcernsOnlyEarlierLaunches) {
  Scripted device;
  const auto earlier = device.job();
  ++device.control.page().cancel_requests;
  const auto later = device.job();
  EXPECT_FALSE(device.watches[0].may_chain());
  ASSERT_TRUE(earlier->start() && later->start());
  EXPECT_EQ(earlier->advance(), Job::State::Cancelled);
  EXPECT_EQ(later->advance(), Job::State::Running);
  EXPECT_EQ(device.launches, 1);
}

TEST(Job, UnderADutyJobsRestTogetherAndOverlappingSlicesCountOnce) {
  Scripted device({.duty = 0.25});
  const std::array jobs = {device.job(), device.job()};
  for (const auto& job : jobs) ASSERT_TRUE(job->start());
  device.script = {slice_end(32, 8ms), slice_end(32, 8ms)};
  for (const auto& [wait, launches] : {std::pair<Duration, int>(8ms, 2), {24ms - 1ns, 2}, {1ns, 4}}) {
    scripted_time += wait;
    for (const auto& job : jobs) EXPECT_EQ(job->advance(), Job::State::Running);
    EXPECT_EQ(device.launches, launches);
  }
}

}  // namespace
}  // namespace longhaul::runtime
