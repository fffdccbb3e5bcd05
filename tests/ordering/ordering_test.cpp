// Runs the cases of programs/ordering.cu on the CPU device. With slicing off, that checks the cases
// themselves.
#include <gtest/gtest.h>

#include <sstream>
#include <string>
#include <vector>

#include "platform/environment.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"

namespace longhaul {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kLegacy = LONGHAUL_BINARY_DIR "/tests/ordering_legacy";
constexpr const char* kPerThread = LONGHAUL_BINARY_DIR "/tests/ordering_per_thread";
constexpr const char* kSlice = "100us";

// Returns the names of the cases that may share a process, or of the others.
Words case_names(bool shared) {
  std::istringstream list(platform::run_and_capture({{kLegacy, "--list"}, {}}).value().out);
  Words names;
  for (std::string name, kind; list >> name >> kind;) {
    if ((kind == "shared") == shared) names.push_back(name);
  }
  return names;
}

// Returns the text of a field in the report's entry for the kernel `step`.
std::string field_of_step(const std::string& report, const std::string& field) {
  const std::string key = '"' + field + "\": ";
  const std::size_t at = report.find(key, report.find("\"step(Step)\""));
  return at == std::string::npos ? "0"
                                 : report.substr(at + key.size(), report.find(',', at) - at - key.size());
}

// Returns the program's output.
std::string run_cases(const char* program, const Words& arguments, const std::string& slice) {
  const platform::TemporaryFolder folder = platform::TemporaryFolder::create().value();
  const std::string report_path = folder.path_of("report.json");
  platform::Command command = {
      {platform::get_environment("LONGHAUL_UNDER_TEST").value_or(LONGHAUL_BINARY_DIR "/bin/longhaul"), "run",
       "--device", "cpu", "--slice", slice, "--report", report_path, "--", program},
      {{"ORDERING_SLICE_US", "100"}, {"ORDERING_PATIENCE_S", "20"}, {"ORDERING_LONG_TICKS", "10"}}};
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  const platform::CapturedRun run = platform::run_and_capture(command).value();
  EXPECT_EQ(run.status.code, arguments.front() == "fault_in_a_later_slice" ? 1 : 0)
      << "--slice " << slice << "\n"
      << run.out << run.err;
  EXPECT_NE(run.out, "");
  if (slice != "off") {
    const std::string report = platform::read_file(report_path, 1 << 20).value();
    EXPECT_EQ(field_of_step(report, "sliced"), "true") << report;
    EXPECT_NE(field_of_step(report, "suspensions"), "0") << report;
  }
  return run.out;
}

std::string name_of_case(const testing::TestParamInfo<std::string>& info) { return info.param; }

TEST(Ordering, SharedCasesHoldUnsliced) {
  for (const char* program : {kLegacy, kPerThread}) run_cases(program, case_names(true), "off");
}

class SharedCase : public testing::TestWithParam<std::string> {};

TEST_P(SharedCase, HoldsSliced) { run_cases(kLegacy, {GetParam()}, kSlice); }

INSTANTIATE_TEST_SUITE_P(, SharedCase, testing::ValuesIn(case_names(true)), name_of_case);

TEST(Ordering, SharedCasesHoldSlicedOnPerThreadStreams) { run_cases(kPerThread, case_names(true), kSlice); }

TEST(Ordering, SharedCasesHoldUnderStress) { run_cases(kLegacy, case_names(true), "stress"); }

TEST(Ordering, MemsetsJoinAChain) {
  const char* const longhaul = LONGHAUL_BINARY_DIR "/bin/longhaul";
  const platform::CapturedRun run =
      platform::run_and_capture(
          {{longhaul, "run", "--device", "cpu", "--slice", "stress", "--", kLegacy,
            "memsets_between_brief_kernels"},
           {{"ORDERING_SLICE_US", "100"}, {"ORDERING_PATIENCE_S", "20"}, {"LONGHAUL_LOG", "debug"}}})
          .value();
  EXPECT_EQ(run.status.code, 0) << run.err;
  EXPECT_NE(run.err.find("joined a chain"), std::string::npos);
}

class LoneCase : public testing::TestWithParam<std::string> {};

TEST_P(LoneCase, IsTheSameSliced) {
  EXPECT_EQ(run_cases(kLegacy, {GetParam()}, kSlice), run_cases(kLegacy, {GetParam()}, "off"));
}

INSTANTIATE_TEST_SUITE_P(, LoneCase, testing::ValuesIn(case_names(false)), name_of_case);

// ORDERING_FIRST_SEED and ORDERING_LAST_SEED choose other programs.
TEST(Ordering, RandomProgramsAreTheSameSliced) {
  const Words seeds = {"--seeds", platform::get_environment("ORDERING_FIRST_SEED").value_or("1"),
                       platform::get_environment("ORDERING_LAST_SEED").value_or("24")};
  const std::string unsliced = run_cases(kLegacy, seeds, "off");
  EXPECT_EQ(run_cases(kLegacy, seeds, kSlice), unsliced);
  EXPECT_EQ(run_cases(kPerThread, seeds, "stress"), unsliced);
}

}  // namespace
}  // namespace longhaul
