#include "checkpoint/save_policy.h"

#include <gmock/gmock.h>

#include <chrono>

namespace longhaul::checkpoint {
namespace {

using namespace std::chrono_literals;

class SavePolicyTest : public testing::Test {
 protected:
  CheckpointChannel channel_ = {.interval = 80s};
  SavePolicy policy_{channel_};
};

TEST_F(SavePolicyTest, StartsEarlyByTwiceTheWriteAndTheSliceUpToHalfTheInterval) {
  policy_.count_work(1s);
  EXPECT_FALSE(policy_.decide({.now = 59s}).should_save);
  EXPECT_TRUE(policy_.decide({.now = 60s}).should_save);
  EXPECT_FALSE(policy_.decide({.now = 73s, .slice_length = 1s, .last_write_time = 2s}).should_save);
  EXPECT_TRUE(policy_.decide({.now = 74s, .slice_length = 1s, .last_write_time = 2s}).should_save);
  EXPECT_FALSE(policy_.decide({.now = 39s, .last_write_time = 1h}).should_save);
  EXPECT_TRUE(policy_.decide({.now = 40s, .last_write_time = 1h}).should_save);
}

TEST_F(SavePolicyTest, SavesOnlyUnsavedWorkAndNeverDuringAWrite) {
  policy_.count_work(1s);
  EXPECT_FALSE(policy_.decide({.now = 1h, .is_writing = true}).should_save);
  policy_.on_save(1h);
  EXPECT_FALSE(policy_.decide({.now = 2h}).should_save);
  EXPECT_TRUE(policy_.decide({.now = 2h, .last_write_failed = true}).should_save);
  EXPECT_FALSE(policy_.decide({.now = 1h + 1s, .last_write_failed = true}).should_save);
}

TEST_F(SavePolicyTest, OnlyASignalStopsARunThatHasDoneNoNewWork) {
  policy_.on_restore(1h, 7);
  channel_.time_is_up = true;
  EXPECT_FALSE(policy_.decide({.now = 2h}).should_stop);
  EXPECT_TRUE(policy_.decide({.now = 2h, .signalled = true}).should_stop);
  policy_.count_work(2h);
  EXPECT_TRUE(policy_.decide({.now = 2h}).should_stop);
  EXPECT_EQ(policy_.work(), 8U);
}

TEST_F(SavePolicyTest, APostponedStopWaitsUntilACheckpointIsDue) {
  channel_.time_is_up = true;
  policy_.count_work(1s);
  policy_.on_save(1s);
  policy_.postpone_stop();
  EXPECT_FALSE(policy_.decide({.now = 60s}).should_stop);
  EXPECT_TRUE(policy_.decide({.now = 61s}).should_stop);
}

TEST_F(SavePolicyTest, TheCheckpointTestStopsBetweenSlicesOrAfterTwoSeconds) {
  channel_.stops_early = true;
  policy_.count_work(10s);
  EXPECT_TRUE(policy_.decide({.now = 10s, .is_between_slices = true}).should_stop);
  EXPECT_FALSE(policy_.decide({.now = 12s}).should_stop);
  EXPECT_TRUE(policy_.decide({.now = 12001ms}).should_stop);
}

}  // namespace
}  // namespace longhaul::checkpoint
