// Runs programs/waits.cu on a CPU device that stalls as a GPU does: loads wait for all work, streams share
// hardware queues, and a kernel can fill the device.
#include <gmock/gmock.h>

#include <sstream>
#include <string>
#include <vector>

#include "platform/environment.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"

namespace longhaul {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kWaits = LONGHAUL_BINARY_DIR "/tests/ordering_waits";
constexpr const char* kSomeSuspensions = "\"suspensions\": [1-9]";

struct WaitsRun : platform::CapturedRun {
  std::string report;
};

WaitsRun run_waits(const std::vector<std::string>& arguments,
                   const std::vector<std::string>& options = {"--slice", "100us"}) {
  const platform::TemporaryFolder folder = platform::TemporaryFolder::create().value();
  const std::string report_path = folder.path_of("report.json");
  platform::Command command = {
      {platform::get_environment("LONGHAUL_UNDER_TEST").value_or(LONGHAUL_BINARY_DIR "/bin/longhaul"), "run",
       "--device", "cpu", "--report", report_path},
      {{"ORDERING_SLICE_US", "100"},
       {"ORDERING_PATIENCE_S", "20"},
       {"ORDERING_LONG_TICKS", "100"},
       {"LONGHAUL_CPU_STALLS", "all"},
       {"LONGHAUL_CPU_MULTIPROCESSORS", "1"}}};
  command.arguments.insert(command.arguments.end(), options.begin(), options.end());
  command.arguments.insert(command.arguments.end(), {"--", kWaits});
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  return {platform::run_and_capture(command).value(), platform::read_file(report_path, 1 << 20).value_or("")};
}

std::vector<std::string> quick_cases() {
  std::istringstream list(platform::run_and_capture({{kWaits, "--list"}, {}}).value().out);
  std::vector<std::string> names;
  for (std::string name, kind; list >> name >> kind;) {
    if (kind == "shared") names.push_back(name);
  }
  return names;
}

class WaitCase : public testing::TestWithParam<std::string> {};

TEST_P(WaitCase, EndsSliced) {
  const WaitsRun run = run_waits({GetParam()});
  EXPECT_EQ(run.status.code, 0) << run.err;
  EXPECT_THAT(run.report, ContainsRegex(kSomeSuspensions));
  EXPECT_THAT(run.report, Not(HasSubstr("load-blocked")));
}

INSTANTIATE_TEST_SUITE_P(, WaitCase, testing::ValuesIn(quick_cases()),
                         [](const auto& each) { return each.param; });

TEST(Waits, ALaunchWhoseCompanionCannotBeLoadedRunsWholeAndSaysSo) {
  for (const char* name :
       {"consumer_before_an_unloaded_producer", "unloaded_producer_among_blocking_streams"}) {
    const WaitsRun run = run_waits({name});
    EXPECT_EQ(run.status.code, 0) << run.err;
    EXPECT_THAT(run.err, ContainsRegex("a launch of produce is not sliced.*launch it once before"));
    EXPECT_THAT(run.report, HasSubstr("load-blocked"));
  }
}

TEST(Waits, StrictForbidsThatLaunch) {
  const WaitsRun run = run_waits({"launch_beside_a_value_wait"}, {"--strict"});
  EXPECT_NE(run.status.code, 0);
  EXPECT_THAT(run.err, HasSubstr("--strict forbids launching produce"));
}

TEST(Waits, AFillingKernelDoesNotWaitForEverForAJobThatSpinsOnIt) {
  const WaitsRun run = run_waits({"job_spins_on_a_filling_kernel"}, {"--slice", "20ms"});
  EXPECT_EQ(run.status.code, 0) << run.err;
  EXPECT_THAT(run.report, ContainsRegex(kSomeSuspensions));
}

TEST(Waits, AFillingKernelDoesNotWaitForEverForAJobThatIsBehindAWaitForIt) {
  const WaitsRun run = run_waits({"job_behind_a_wait_for_a_filling_kernel"});
  EXPECT_EQ(run.status.code, 0) << run.err;
  EXPECT_THAT(run.report, ContainsRegex(kSomeSuspensions));
}

TEST(Waits, AJobThatCannotRunIsNamed) {
  const WaitsRun run = run_waits({"every_hardware_queue_is_blocked"});
  EXPECT_EQ(run.status.code, 0) << run.err;
  EXPECT_THAT(run.err, ContainsRegex("produce has been unable to run a slice.*hardware queue"));
}

TEST(Waits, AFillingKernelWaitsForAJobThatAdvances) {
  const WaitsRun run =
      run_waits({"filling_kernel_behind_a_long_producer_that_could_spin"}, {"--slice", "20ms"});
  EXPECT_EQ(run.status.code, 0) << run.err;
  EXPECT_THAT(run.report, ContainsRegex(kSomeSuspensions));
}

TEST(Waits, AJobThatAFillingKernelKeepsOutIsNamed) {
  const WaitsRun run = run_waits({"filling_kernel_starves_a_job_that_spins"}, {"--slice", "20ms"});
  EXPECT_EQ(run.status.code, 0) << run.err;
  EXPECT_THAT(run.err, ContainsRegex("consume has been unable to run a slice.*fills the GPU"));
}

TEST(Waits, AJobThatALoadInsideACallKeepsOutIsNamed) {
  const WaitsRun run = run_waits({"launch_that_grows_local_memory_starves_a_job"}, {"--slice", "20ms"});
  EXPECT_EQ(run.status.code, 0) << run.err;
  EXPECT_THAT(run.err, ContainsRegex("consume has been unable to run a slice.*in a call that waits"));
}

TEST(Waits, AJobThatALoadInsideAHeldCallKeepsOutIsNamed) {
  const WaitsRun run = run_waits({"held_launch_that_grows_local_memory_starves_a_job"}, {"--slice", "20ms"});
  EXPECT_EQ(run.status.code, 0) << run.err;
  EXPECT_THAT(run.err, ContainsRegex("consume has been unable to run a slice.*in a call that waits"));
}

// ORDERING_FIRST_SEED and ORDERING_LAST_SEED choose other programs.
TEST(Waits, RandomProgramsEndSliced) {
  const WaitsRun run = run_waits({"--seeds", platform::get_environment("ORDERING_FIRST_SEED").value_or("1"),
                                  platform::get_environment("ORDERING_LAST_SEED").value_or("12")});
  EXPECT_EQ(run.status.code, 0) << run.out << run.err;
  EXPECT_THAT(run.report, ContainsRegex(kSomeSuspensions));
}

}  // namespace
}  // namespace longhaul
