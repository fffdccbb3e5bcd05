// Runs the cases of programs/calls.cpp on the CPU device.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "driver/call_class.h"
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

// Runs the program with the arguments, and checks that it passes.
platform::CapturedRun run_program(const std::vector<std::string>& arguments, const std::string& slice,
                                  const std::string& report, const std::string& patience = "30") {
  platform::Command command = {
      {kLonghaul, "run", "--device", "cpu", "--slice", slice, "--report", report, "--", kProgram},
      {{"CALLS_PATIENCE_S", patience}}};
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  platform::CapturedRun run = platform::run_and_capture(command).value();
  EXPECT_EQ(run.status.code, 0) << run.out << run.err;
  return run;
}

class Calls : public testing::Test {
 protected:
  // Runs the cases with slicing on. Returns what longhaul printed.
  std::string run_sliced(const std::vector<std::string>& names, const std::string& slice,
                         const std::string& patience = "30") {
    const platform::CapturedRun run = run_program(names, slice, report_, patience);
    for (const std::string& name : names) EXPECT_THAT(run.out, HasSubstr(name + " ok\n"));
    EXPECT_THAT(platform::read_file(report_, 1 << 20).value(), ContainsRegex("\"suspensions\": [1-9]"));
    return run.err;
  }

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

TEST_F(Calls, OneThatMustWaitIsNamed) {
  EXPECT_THAT(run_sliced({"stall"}, "1ms", "4"), HasSubstr("cuMemcpyPeer is waiting for an earlier kernel"));
}

// Such a call would wait for all jobs without one.
TEST(CustomCalls, EachHasAHook) {
  std::string names;
  for (const driver::ClassifiedCalls& calls : driver::classified_calls()) {
    if (calls.call_class != driver::CallClass::Custom) continue;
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
