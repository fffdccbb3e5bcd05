#include "runtime/jobs/run_control.h"

#include <gtest/gtest.h>

#include "runtime/scripted.h"

namespace longhaul::runtime {
namespace {

TEST(RunControl, TheTimeToHeedAStopStartsAtTheFirstRefusalAfterIt) {
  RunControl control({}, scripted_clock);
  control.count_refusal(Canceller::Deadline);
  control.run().stop = run_folder::RunPage::Stop::TimeLimit;
  control.count_cancel(Canceller::TimeLimit);
  scripted_time += 5s;
  control.count_refusal(Canceller::TimeLimit);
  scripted_time += 1999ms;
  control.count_refusal(Canceller::TimeLimit);
  EXPECT_FALSE(control.run().ignores_stop);

  scripted_time += 1ms;
  control.count_cancel(Canceller::TimeLimit);
  EXPECT_FALSE(control.run().ignores_stop);
  control.count_refusal(Canceller::TimeLimit);
  EXPECT_TRUE(control.run().ignores_stop);
}

}  // namespace
}  // namespace longhaul::runtime
