#include "check/comparison.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace longhaul::check {
namespace {

// Each value is a copy. Those with the same last digit hold the same words in another order.
Recording run_with(const std::vector<int>& values, KernelTraits traits = {}, int exit_code = 0) {
  Recording run = {.kernel_lists = {{}, {"kernel"}}, .kernels = {{"kernel", {traits}}}};
  for (const int value : values) {
    Digest digest = Digest::of_number(value);
    digest.unordered = value % 10;
    run.observations.push_back({.kernels = 1, .amount = 4, .digest = digest});
  }
  run.observations.push_back({.kind = Observation::Kind::ExitCode, .amount = exit_code});
  return run;
}

Recording concurrent(Recording run) {
  run.is_concurrent = true;
  return run;
}

// The forced run is made twice, and the default run is like the first unsliced one.
Judgement judge_forced(const Recording& forced, const Recording& unsliced, const Recording& again) {
  return judge({{forced, forced}, {unsliced}, {unsliced, again}});
}

Judgement judge_forced(const Recording& forced, const Recording& unsliced) {
  return judge_forced(forced, unsliced, unsliced);
}

TEST(Comparison, NamesTheFirstResultThatDiffers) {
  const Judgement judgement = judge_forced(run_with({1, 5, 6}), run_with({1, 2, 3}));
  EXPECT_EQ(judgement.verdict, CheckVerdict::Different);
  EXPECT_EQ(judgement.difference->number, 2);
  EXPECT_EQ(judgement.difference->run, RunKind::Forced);
  EXPECT_THAT(judgement.difference->kernels, testing::ElementsAre("kernel"));
}

TEST(Comparison, CountsExitCodesAndMissingOrExtraResults) {
  for (const auto& order : {+[](Recording run) { return run; }, +concurrent}) {
    for (const Recording& forced : {run_with({1, 2}, {}, 3), run_with({1}), run_with({1, 2, 2})})
      EXPECT_EQ(judge_forced(order(forced), order(run_with({1, 2}))).verdict, CheckVerdict::Different);
  }
}

TEST(Comparison, TrustsOnlyResultsBeforeTheFirstUnrepeatableOne) {
  const Recording first = run_with({1, 2, 3});
  const Recording second = run_with({1, 7, 3});
  EXPECT_EQ(judge_forced(run_with({9, 2, 3}), first, second).verdict, CheckVerdict::Different);
  for (const Recording& forced : {run_with({1, 9, 3}), run_with({1, 2, 9}), first}) {
    const Judgement judgement = judge_forced(forced, first, second);
    EXPECT_EQ(judgement.verdict, CheckVerdict::Unrepeatable);
    EXPECT_EQ(judgement.difference->number, 2);
  }
}

TEST(Comparison, HeedsOrderOnlyInAProgramWithOneThreadAndStream) {
  EXPECT_EQ(judge_forced(run_with({2, 1}), run_with({1, 2})).verdict, CheckVerdict::Different);
  EXPECT_EQ(judge_forced(concurrent(run_with({2, 1})), concurrent(run_with({1, 2}))).verdict,
            CheckVerdict::Same);
  EXPECT_EQ(judge_forced(concurrent(run_with({1, 5, 1})), concurrent(run_with({1, 1, 1}))).difference->number,
            2);
}

TEST(Comparison, ExcusesWhatTheOrderOfThreadsMayChange) {
  const Recording unsliced = run_with({1});
  for (const Recording& forced :
       {run_with({2}, {.adds_floats_atomically = true}), run_with({2}, {.reads_clock_or_place = true}),
        run_with({11}, {.uses_atomics = true})})
    EXPECT_EQ(judge_forced(forced, unsliced).verdict, CheckVerdict::Unrepeatable);

  Recording launched_later = run_with({2}, {.adds_floats_atomically = true});
  launched_later.kernels["kernel"].first_time = 1;
  for (const Recording& forced : {run_with({2}, {.uses_atomics = true}), run_with({11}), launched_later})
    EXPECT_EQ(judge_forced(forced, unsliced).verdict, CheckVerdict::Different);
}

TEST(Comparison, WantsADifferenceTwice) {
  const Recording good = run_with({1});
  Recordings recordings = {{run_with({2}), good}, {good}, {good, good}};
  EXPECT_THAT(runs_to_settle(recordings), testing::ElementsAre(RunKind::Forced, RunKind::Unsliced));
  EXPECT_EQ(judge(recordings).verdict, CheckVerdict::Unrepeatable);
  recordings.forced.push_back(run_with({3}));
  EXPECT_THAT(runs_to_settle(recordings), testing::ElementsAre(RunKind::Unsliced));
  EXPECT_EQ(judge(recordings).verdict, CheckVerdict::Different);
}

}  // namespace
}  // namespace longhaul::check
