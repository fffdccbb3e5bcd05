// Runs the cases of programs/calls.cpp on the CPU device.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "driver/call_class.h"
#include "driver/cuda_api.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"

namespace longhaul {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kLonghaul = LONGHAUL_BINARY_DIR "/bin/longhaul";
constexpr const char* kProgram = LONGHAUL_BINARY_DIR "/tests/calls_program";

struct Settings {
  std::string patience = "30";  // The kernel ends by itself after this many seconds.
  std::string devices = "1";
  bool checkpoints = false;
  bool watchdog = false;  // The device has a watchdog, with a limit that no case reaches.
};

// Runs the program with the arguments, and checks that it passes.
platform::CapturedRun run_program(const std::vector<std::string>& arguments, const std::string& slice,
                                  const std::string& report, const Settings& settings = {}) {
  platform::Command command = {
      {kLonghaul, "run", "--device", "cpu", "--slice", slice, "--report", report},
      {{"CALLS_PATIENCE_S", settings.patience}, {"LONGHAUL_CPU_GPUS", settings.devices}}};
  if (settings.watchdog) command.arguments.insert(command.arguments.end(), {"--watchdog", "60s"});
  if (settings.checkpoints)
    command.arguments.insert(command.arguments.end(), {"--checkpoint", report + ".checkpoint"});
  command.arguments.insert(command.arguments.end(), {"--", kProgram});
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  platform::CapturedRun run = platform::run_and_capture(command).value();
  EXPECT_EQ(run.status.code, 0) << run.out << run.err;
  return run;
}

class Calls : public testing::Test {
 protected:
  // Runs the cases with slicing on. Returns what longhaul printed.
  std::string run_sliced(const std::vector<std::string>& names, const std::string& slice,
                         const Settings& settings = {}) {
    const platform::CapturedRun run = run_program(names, slice, report_, settings);
    for (const std::string& name : names) EXPECT_THAT(run.out, HasSubstr(name + " ok\n"));
    EXPECT_THAT(report(), ContainsRegex("\"suspensions\": [1-9]"));
    return run.err;
  }

  std::string report() const { return platform::read_file(report_, 1 << 20).value(); }

  std::vector<std::string> case_names() {
    std::istringstream list(run_program({"--list"}, "off", report_).out);
    return {std::istream_iterator<std::string>(list), {}};
  }

 private:
  platform::TemporaryFolder folder_ = platform::TemporaryFolder::create().value();
  std::string report_ = folder_.path_of("report.json");
};

TEST_F(Calls, ReturnBehindAKernelThatWaitsForTheHost) {
  EXPECT_THAT(run_sliced(case_names(), "200us"), Not(HasSubstr("does not support")));
}

TEST_F(Calls, ReturnUnderStress) { run_sliced(case_names(), "stress"); }

TEST_F(Calls, ThoseThatMustWaitAreFreedFromAKernelThatWaitsForTheHost) {
  const std::string printed = run_sliced({"stalls_before_a_release"}, "1ms", {.devices = "2"});
  EXPECT_THAT(printed, ContainsRegex("has waited for await_host.*run unsliced"));
  EXPECT_THAT(report(), HasSubstr("stalled-call"));
}

TEST_F(Calls, UnderAWatchdogOneIsFreedFromAKernelThatKeepsStill) {
  const std::string printed = run_sliced({"stall_behind_a_still_grid"}, "20ms", {.watchdog = true});
  EXPECT_THAT(printed, ContainsRegex("has waited for keep_still.*run unsliced"));
}

TEST_F(Calls, UnderAWatchdogAKernelThatChangesStaysSlicedAndEachCallIsNamed) {
  const std::string printed =
      run_sliced({"stalls"}, "1ms", {.patience = "4", .devices = "2", .watchdog = true});
  for (const std::string call :
       {"cuMemcpyPeer", "a copy or other call on a stream", "a call that synchronises"})
    EXPECT_THAT(printed, HasSubstr(call + " is waiting for an earlier kernel"));
  EXPECT_THAT(report(), Not(HasSubstr("stalled-call")));
}

TEST_F(Calls, OneThatWaitsNativelyIsNotNamed) {
  const std::string printed = run_sliced({"texture_and_native_waits"}, "1ms",
                                         {.patience = "4", .checkpoints = true, .watchdog = true});
  EXPECT_THAT(printed, HasSubstr("the destruction of a texture or surface is waiting for an earlier kernel"));
  EXPECT_EQ(printed.find("is waiting for"), printed.rfind("is waiting for")) << printed;
}

// Such a call would wait for all jobs without one.
TEST(CustomCalls, EachHasAHook) {
  std::string names;
  for (const driver::ClassifiedCalls& calls : driver::classified_calls()) {
    // The CPU device has only the calls of the toolkit that it was built with.
    if (calls.call_class != driver::CallClass::Custom || calls.cuda_version > CUDA_VERSION) continue;
    for (const std::string_view name : calls.names) names.append(name).append(" ");
  }
  const platform::CapturedRun run =
      platform::run_and_capture({{kLonghaul, "run", "--device", "cpu", "--", kProgram, "look_up"},
                                 {{"CALLS_NAMES", names}, {"LONGHAUL_LOG", "debug"}}})
          .value();
  EXPECT_EQ(run.out, "look_up ok\n");
  EXPECT_THAT(run.err, Not(HasSubstr("has no hook")));
}

}  // namespace
}  // namespace longhaul
