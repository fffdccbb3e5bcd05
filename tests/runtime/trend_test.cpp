#include "runtime/jobs/trend.h"

#include <gtest/gtest.h>

namespace longhaul::runtime {
namespace {

using run_folder::JobStatus;

TEST(Trend, AFractionMayMoveInStepsButNotStall) {
  using enum JobStatus::Trend;
  const struct {
    int second;
    std::optional<double> fraction;
    std::uint64_t digest;
    JobStatus::Trend trend;
  } steps[] = {{1, {}, 1, Unknown},     {2, 0, 2, Changing},     {3, 0, 1, Unchanged},
               {4, 0.1, 3, Advancing},  {16, 0.1, 4, Advancing}, {17, 0.1, 5, Changing},
               {18, 0.1, 5, Unchanged}, {20, 0.5, 5, Advancing}};
  TrendFinder finder;
  JobStatus status;
  for (const auto& step : steps) {
    finder.add({.fraction = step.fraction, .digest = step.digest}, std::chrono::seconds(step.second), status);
    EXPECT_EQ(status.trend, step.trend) << step.second;
    EXPECT_EQ(status.total_seconds.has_value(), step.trend == Advancing) << step.second;
  }
  EXPECT_EQ(status.total_seconds, 40);
}

}  // namespace
}  // namespace longhaul::runtime
