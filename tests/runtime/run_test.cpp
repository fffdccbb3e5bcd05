// `longhaul run` as a user meets it, on the CPU device with its virtual clock.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "cpu_driver/environment.h"
#include "platform/environment.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"

namespace longhaul {
namespace {

using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

constexpr const char* kScenarios = LONGHAUL_BINARY_DIR "/tests/scenarios";
constexpr const char* kResources = LONGHAUL_BINARY_DIR "/tests/resources";

std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

class LonghaulRun : public testing::Test {
 protected:
  platform::CapturedRun run_exactly(const Words& arguments) {
    platform::Command command = {{longhaul_, "run"}, environment_};
    command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
    return platform::run_and_capture(command).value();
  }

  platform::CapturedRun run(Words options, const Words& program) {
    if (std::ranges::count(options, "--slice") == 0) options.insert(options.end(), {"--slice", "20us"});
    options.insert(options.end(), {"--device", "cpu", "--report", report_, "--"});
    options.insert(options.end(), program.begin(), program.end());
    return run_exactly(options);
  }

  nlohmann::json kernels() const {
    return nlohmann::json::parse(platform::read_file(report_, 1 << 20).value()).at("kernels");
  }

  nlohmann::json kernel(const std::string& name) const {
    for (const nlohmann::json& entry : kernels()) {
      const std::string full = entry.at("name");
      if (full.substr(0, full.find('(')) == name) return entry;
    }
    throw std::runtime_error(name + " is not in the report: " + kernels().dump());
  }

  platform::TemporaryFolder folder_ = platform::TemporaryFolder::create().value();
  std::string longhaul_ =
      platform::get_environment("LONGHAUL_UNDER_TEST").value_or(LONGHAUL_BINARY_DIR "/bin/longhaul");
  std::string report_ = folder_.path_of("the report.json");
  decltype(platform::Command::environment) environment_ = {{cpu_driver::kClockVariable, "virtual"}};
};

struct Scenario {
  const char* name;
  const char* kernel;
  int launches;
};

void PrintTo(const Scenario& scenario, std::ostream* out) { *out << scenario.name; }

class RunScenario : public LonghaulRun, public testing::WithParamInterface<Scenario> {};

TEST_P(RunScenario, HoldsUnslicedAndSliced) {
  const Scenario& scenario = GetParam();
  // The child of a fork has lost the threads that owned some of its memory.
  if (std::string_view(scenario.name) == "fork_in_flight") environment_["ASAN_OPTIONS"] = "detect_leaks=0";
  for (const Words& options : {Words{"--slice", "off"}, Words{"--strict"}}) {
    const auto result = run(options, {kScenarios, scenario.name});
    ASSERT_EQ(result.out, "ok\n") << options[0] << "\n" << result.err;
    EXPECT_EQ(result.status.code, std::string_view(scenario.name) == "late_fault" ? 1 : 0) << result.err;
    EXPECT_THAT(result.err, Not(HasSubstr("warning")));
    EXPECT_EQ(kernel(scenario.kernel).at("launches"), scenario.launches);
  }
  const auto sliced = kernel(scenario.kernel);
  EXPECT_EQ(sliced.at("sliced"), true);
  EXPECT_GT(sliced.at("slices"), 2 * scenario.launches);
  EXPECT_GT(sliced.at("suspensions"), 0);
}

INSTANTIATE_TEST_SUITE_P(
    , RunScenario,
    testing::Values(Scenario{"later_calls", "churn", 5}, Scenario{"default_streams", "churn", 5},
                    Scenario{"per_thread_streams", "churn", 1}, Scenario{"independent_streams", "churn", 2},
                    Scenario{"threads_share_a_stream", "churn", 10}, Scenario{"host_spins", "churn", 1},
                    Scenario{"module_variables", "churn", 2}, Scenario{"ways_to_load", "churn", 6},
                    Scenario{"ways_to_launch", "churn", 3},
                    Scenario{"large_shared_memory", "churn_shared", 2},
                    Scenario{"invalid_launches", "churn", 1}, Scenario{"late_fault", "trap_late", 1},
                    Scenario{"wait_at_exit", "churn", 1},
                    Scenario{"overwritten_function_table", "call_slot", 1},
                    Scenario{"fork_in_flight", "churn", 1}),
    testing::PrintToStringParamName());

// Each of these scenarios ends with launches of its kernel that must be sliced.
class Resources : public LonghaulRun, public testing::WithParamInterface<Scenario> {};

TEST_P(Resources, AreAsTheyWouldBeNatively) {
  const Scenario& scenario = GetParam();
  environment_[cpu_driver::kManagedVariable] = "exclusive";
  const auto result = run({}, {kResources, scenario.name});
  ASSERT_EQ(result.out, "ok\n") << result.err;
  EXPECT_EQ(result.status.code, 0) << result.err;
  EXPECT_EQ(kernel(scenario.kernel).at("launches"), scenario.launches);
  EXPECT_GT(kernel(scenario.kernel).at("suspensions"), 0) << kernels();
}

INSTANTIATE_TEST_SUITE_P(, Resources,
                         testing::Values(Scenario{"full_once", "churn", 2},
                                         Scenario{"full_once_in_graph", "churn", 2},
                                         Scenario{"idle_state", "churn", 3},
                                         Scenario{"refused_unload", "churn", 2},
                                         Scenario{"calls_that_do_not_wait", "churn", 1},
                                         Scenario{"attached_to_own_stream", "churn", 2},
                                         Scenario{"attached_through_a_capture", "churn", 2},
                                         Scenario{"global_managed_memory", "churn", 24}),
                         testing::PrintToStringParamName());

TEST_F(LonghaulRun, RecursionReachesItsNativeDepthWhoeverRaisedTheLimit) {
  for (const char* scenario : {"graph_stack", "grown_stack", "stack_limit_read_back"}) {
    const auto result = run({"--slice", "50ms", "--strict"}, {kResources, scenario});
    EXPECT_EQ(result.out, "ok\n") << scenario << "\n" << result.err;
    EXPECT_EQ(kernel("recurse").at("sliced"), true);
  }
}

TEST_F(LonghaulRun, ABlockingWaitSleeps) {
  environment_.erase(cpu_driver::kClockVariable);
  for (const char* scenario : {"blocking_context", "blocking_event"}) {
    const auto result = run({"--slice", "50ms", "--strict"}, {kResources, scenario});
    EXPECT_EQ(result.out, "ok\n") << scenario << "\n" << result.err;
    EXPECT_GT(kernel("await").at("suspensions"), 0);
  }
}

TEST_F(LonghaulRun, ExitsWithAnEndlessJobInFlight) {
  const auto result = run({}, {kScenarios, "exit_in_flight"});
  EXPECT_EQ(result.status.code, 0) << result.err;
  EXPECT_EQ(kernel("await").at("launches"), 1);
}

TEST_F(LonghaulRun, CallsThroughPointersThatAnotherKernelMade) {
  for (const auto& [program, caller] :
       {std::pair("virtual_calls", "call_methods"), {"function_pointers", "call_pointers"}}) {
    const Words command = {std::string(LONGHAUL_BINARY_DIR "/tests/") + program, "0.00001"};
    const auto native = run({"--slice", "off"}, command);
    const auto sliced = run({"--slice", "stress", "--strict"}, command);
    EXPECT_EQ(sliced.status.code, 0) << sliced.err;
    EXPECT_THAT(native.out, HasSubstr("values"));
    EXPECT_EQ(sliced.out, native.out);
    // The kernel's own loops could not give this many slices, so the functions that it calls suspended.
    EXPECT_GT(kernel(caller).at("slices"), 12);
  }
}

TEST_F(LonghaulRun, KeepsTheLanesOfAWarpTogether) {
  environment_["LONGHAUL_CPU_CONVERGENCE"] = "ptxas";
  // Lanes that suspend come back together, which would hide a lost meeting. So the first run has long slices.
  for (const char* slice : {"50ms", "stress"}) {
    const auto result =
        run({"--slice", slice, "--strict"}, {LONGHAUL_BINARY_DIR "/tests/warp_synchronous", "0.0001"});
    EXPECT_EQ(result.status.code, 0) << result.out << result.err;
    EXPECT_EQ(occurrences(result.out, ": 0 of 16 sums are wrong"), 10U);
  }
  for (const nlohmann::json& entry : kernels()) EXPECT_GT(entry.at("suspensions"), 0) << entry.at("name");
}

TEST_F(LonghaulRun, RecursionFollowsTheStackLimit) {
  const auto result = run({"--slice", "stress", "--strict"}, {kScenarios, "raised_stack_limit"});
  EXPECT_EQ(result.out, "ok\n") << result.err;
  EXPECT_GT(kernel("recurse").at("suspensions"), 0);
}

TEST_F(LonghaulRun, SlicingOutlivesAWatchdog) {
  const auto native = run({"--watchdog", "50us", "--slice", "off"}, {kScenarios, "plain"});
  EXPECT_NE(native.status.code, 0);
  EXPECT_EQ(kernel("churn").at("reason_code"), "off");
  EXPECT_EQ(run({"--watchdog", "50us"}, {kScenarios, "plain"}).out, "ok\n");
  EXPECT_LT(kernel("churn").at("longest_slice_ms"), 0.05);
  EXPECT_GT(kernel("churn").at("total_ms"), 0.05);
}

// Each launch lasts an eighth of the limit. With the longer slice none suspends, and they are chained.
TEST_F(LonghaulRun, FortyLaunchesOutliveABatchingWatchdog) {
  environment_[cpu_driver::kWatchdogVariable] = "320us";
  for (const std::string name :
       {"forty_sliced", "forty_stubborn", "forty_sliced_in_graph", "forty_stubborn_in_graph"}) {
    SCOPED_TRACE(name);
    const bool is_sliced = name.starts_with("forty_sliced");
    const Words program = {kScenarios, name};
    EXPECT_EQ(run({"--slice", "off"}, program).out, "ok\n");
    if (name == "forty_stubborn") {
      EXPECT_NEAR(kernel("stubborn").at("longest_slice_ms"), 0.04, 0.001);
    }

    environment_[cpu_driver::kBatchesVariable] = "on";
    platform::Command alone = {program, environment_};
    alone.environment["LD_LIBRARY_PATH"] = LONGHAUL_BINARY_DIR "/lib/longhaul/cpu";
    EXPECT_THAT(platform::run_and_capture(alone)->err, HasSubstr("the watchdog killed a batch"));
    environment_.erase(cpu_driver::kBatchesVariable);
    EXPECT_THAT(run({"--batching", "on", "--slice", "off"}, program).err, HasSubstr("killed a batch"));

    const auto result = run({"--batching", "on"}, program);
    EXPECT_EQ(result.out, "ok\n") << result.err;
    const auto entry = kernel(is_sliced ? "churn" : "stubborn");
    EXPECT_EQ(entry.at("launches"), 41);
    EXPECT_EQ(entry.at("suspensions") > 0, is_sliced);
    const auto unreported =
        run_exactly({"--device", "cpu", "--batching", "on", "--slice", "200us", "--", kScenarios, name});
    EXPECT_EQ(unreported.out, "ok\n") << unreported.err;
  }
}

// The simulated batches end at every flush, so they cannot show this. A kernel that was brief before has a
// wider bound.
TEST_F(LonghaulRun, WhereLaunchesAreBatchedTheDriverHoldsAtMostFour) {
  environment_["LONGHAUL_LOG"] = "debug";
  for (const char* name : {"forty_sliced", "forty_never_brief", "forty_never_brief_in_graph"}) {
    const auto result =
        run_exactly({"--device", "cpu", "--batching", "on", "--slice", "200us", "--", kScenarios, name});
    EXPECT_EQ(result.out, "ok\n") << name;
    EXPECT_THAT(result.err, Not(HasSubstr("the CPU device holds 5 kernels"))) << name;
  }
  EXPECT_THAT(
      run_exactly({"--device", "cpu", "--batching", "off", "--", kScenarios, "launches_behind_a_wait"}).err,
      HasSubstr("the CPU device holds 5 kernels"));
}

TEST_F(LonghaulRun, ProvablyShortLaunchesOutliveABatchingWatchdog) {
  const Words program = {kScenarios, "many_short"};
  EXPECT_THAT(run({"--watchdog", "1us", "--batching", "on", "--slice", "off"}, program).err,
              HasSubstr("killed a batch"));
  const auto result = run({"--watchdog", "1us", "--batching", "on"}, program);
  EXPECT_EQ(result.out, "ok\n") << result.err;
}

TEST_F(LonghaulRun, BoundingTheQueueNeitherDeadlocksNorBreaksACapture) {
  const auto result = run({"--batching", "on"}, {kScenarios, "launches_behind_a_wait"});
  EXPECT_EQ(result.out, "ok\n") << result.err;
}

TEST_F(LonghaulRun, NeedsNoCallNewerThanCuda114) {
  environment_[cpu_driver::kVersionVariable] = "11040";
  for (const char* name : {"later_calls", "default_streams", "module_variables", "graph", "unseen_modules"}) {
    const auto result = run({"--strict"}, {kScenarios, name});
    EXPECT_EQ(result.out + result.err, "ok\n") << name;
    EXPECT_GT(kernel("churn").at("suspensions"), 0) << name;
  }
  // With that driver, unsliced launches cannot be held, and graphs are copied with the older calls.
  for (const char* name : {"forty_stubborn", "forty_stubborn_in_graph"})
    EXPECT_EQ(run({"--batching", "on", "--watchdog", "320us"}, {kScenarios, name}).out, "ok\n") << name;
  EXPECT_THAT(run({}, {kScenarios, "ways_to_load"}).err, HasSubstr("cuLibraryLoadFromFile"));
}

TEST_F(LonghaulRun, NeverGuessesTheCodeOfAnUnseenModule) {
  for (const char* name : {"unseen_twins", "unseen_stranger"}) {
    EXPECT_EQ(run({}, {kScenarios, name}).out, "ok\n") << name;
    EXPECT_EQ(kernel("churn").at("reason_code"), "unseen-module") << name;
  }
}

TEST_F(LonghaulRun, WarnsOnceAboutALongUnslicedKernel) {
  const auto result = run({}, {kScenarios, "stubborn"});
  EXPECT_EQ(result.out, "0 0 80000 ok\n");
  EXPECT_EQ(occurrences(result.err, "\n"), 1U) << result.err;
  const auto entry = kernel("stubborn");
  EXPECT_EQ(entry.at("sliced"), false);
  EXPECT_EQ(entry.at("reason_code"), "grid-id");
  EXPECT_EQ(entry.at("slices"), 2);
  EXPECT_GT(entry.at("longest_slice_ms"), 0.02);
  for (const char* field : {"name", "reason", "cure"})
    EXPECT_THAT(result.err, HasSubstr(entry.at(field).get<std::string>()));

  EXPECT_EQ(run({"--slice", "1h"}, {kScenarios, "stubborn"}).err, "");
}

TEST_F(LonghaulRun, StrictFailsTheLaunchAndTheRunUnlessProvablyShort) {
  const auto refused = run({"--strict"}, {kScenarios, "stubborn"});
  EXPECT_EQ(refused.out, "800 800 0 ok\n");
  EXPECT_EQ(refused.status.code, 1);
  EXPECT_EQ(occurrences(refused.err, "\n"), 1U) << refused.err;
  EXPECT_THAT(refused.err, HasSubstr("--strict forbids launching stubborn"));
  EXPECT_EQ(kernel("stubborn").at("launches"), 0);

  EXPECT_EQ(run({"--strict"}, {kScenarios, "stubborn_but_brief"}).status.code, 0);
  EXPECT_EQ(run({"--strict"}, {kScenarios, "stubborn_in_huge_grid"}).out, "800 ok\n");
}

TEST_F(LonghaulRun, LeavesClosedLibrariesAsTheyAre) {
  environment_["ASAN_OPTIONS"] = "detect_leaks=0";  // Python's leaks are not ours.
  const auto launch = [&](const char* how, const char* file, const char* symbol) {
    const std::string library = folder_.path_of(file);
    std::filesystem::copy(LONGHAUL_BINARY_DIR "/tests/liblibrary_stand_in.so", library);
    const std::string script = LONGHAUL_SOURCE_DIR "/tests/runtime/library_user.py";
    const auto result = run({"--slice", "stress"}, {LONGHAUL_PYTHON, "-S", script, how, library, symbol});
    EXPECT_EQ(result.out, "102\n") << result.err;
    return kernels().at(0);
  };
  for (const auto& [entry, name] :
       {std::pair(launch("holds", "libcusolver.so.12", "copy"), "cuSOLVER"),
        {launch("loads", "libcudnn_engines_runtime_compiled.so.9", "copy"), "cuDNN"},
        {launch("ignores", "libown.so", "ampere_sgemm_128x64_nn"), "cuBLAS"}}) {
    EXPECT_EQ(entry.at("reason_code"), "closed-library");
    EXPECT_THAT(entry.at("reason").get<std::string>(), HasSubstr(name));
    EXPECT_EQ(entry.at("slices"), 1);
  }
  EXPECT_GT(launch("holds", "libcublas_user.so", "copy").at("suspensions"), 0);
  EXPECT_GT(launch("ignores", "libcublas.so.13", "copy").at("suspensions"), 0);
}

TEST_F(LonghaulRun, GraphsAreSlicedInOrder) {
  const auto result = run({"--strict"}, {kScenarios, "graph"});
  EXPECT_EQ(result.out, "ok\n") << result.err;
  EXPECT_EQ(result.err, "");
  EXPECT_GT(kernel("churn").at("suspensions"), 0);
  EXPECT_EQ(kernel("churn").at("launches"), 2);
  EXPECT_GT(kernel("churn_shared").at("suspensions"), 0);
}

TEST_F(LonghaulRun, ReportsAllProcessesEvenThoseThatCrash) {
  const auto result = run({}, {"sh", "-c", R"("$0" plain; exec "$0" crash)", kScenarios});
  EXPECT_EQ(result.status.signal, SIGKILL);
  ASSERT_EQ(kernels().size(), 1U);
  EXPECT_EQ(kernel("churn").at("launches"), 2);
}

TEST_F(LonghaulRun, IsAQuietGuest) {
  environment_["LD_PRELOAD"] = "libm.so.6";
  environment_["ASAN_OPTIONS"] = "verify_asan_link_order=0:detect_leaks=0";
  const auto result = run({"--quiet"}, {"sh", "-c", R"(echo "$1 $LD_PRELOAD"; exit 7)", "sh", "--slice"});
  EXPECT_EQ(result.status.code, 7);
  EXPECT_THAT(result.out, testing::StartsWith("--slice "));
  EXPECT_THAT(result.out, HasSubstr("libm.so.6:"));
  EXPECT_EQ(result.err, "");
  EXPECT_EQ(kernels().size(), 0U);
}

TEST_F(LonghaulRun, AProvablyShortLaunchNeedsNoCompanion) {
  environment_["LONGHAUL_LOG"] = "debug";
  const auto result = run({"--strict"}, {kScenarios, "short_kernel"});
  EXPECT_EQ(result.out, "ok\n") << result.err;
  EXPECT_THAT(result.err, Not(HasSubstr("companion has")));
  EXPECT_EQ(kernel("add_one").at("sliced"), true);
  EXPECT_EQ(kernel("add_one").at("slices"), 3);
  EXPECT_GT(kernel("add_one").at("total_ms"), 0);
  EXPECT_THAT(run({"--slice", "stress"}, {kScenarios, "short_kernel"}).err, HasSubstr("companion has"));
}

TEST_F(LonghaulRun, CachesKernelsAndRefusalsAndRebuildsDamagedOnes) {
  environment_["LONGHAUL_CACHE_DIR"] = folder_.path_of("cache");
  environment_["LONGHAUL_LOG"] = "debug";
  const auto rewrites = [&](const Words& options, const char* scenario) {
    const auto result = run(options, {kScenarios, scenario});
    EXPECT_THAT(result.out, testing::EndsWith("ok\n"));
    return occurrences(result.err, "made afresh");
  };
  // Each kernel has a cost formula. The first also has a bound on its loops, and a second companion.
  for (const auto& [scenario, count] : {std::pair("plain", 4U), {"stubborn", 2U}}) {
    EXPECT_EQ(rewrites({}, scenario), count);
    EXPECT_EQ(rewrites({"--slice", "30us"}, scenario), 0U);
  }
  EXPECT_EQ(rewrites({"--slice", "stress"}, "stubborn"), 1U);

  const char* damage = R"(find "$0" -type f -size +0 -exec truncate -s -9 {} +)";
  ASSERT_EQ(platform::run_and_capture({{"sh", "-c", damage, folder_.path_of("cache")}})->status.code, 0);
  EXPECT_EQ(rewrites({}, "plain"), 4U);
  EXPECT_EQ(rewrites({}, "plain"), 0U);
}

TEST_F(LonghaulRun, WorksFromAFolderWithSpacesAndColons) {
  const std::string tree = folder_.path_of("my tools: $LIB");
  const char* copy = R"(mkdir -p "$1/bin" && cp "$0/bin/longhaul" "$1/bin" && cp -R "$0/lib" "$1")";
  ASSERT_EQ(platform::run_and_capture({{"sh", "-c", copy, LONGHAUL_BINARY_DIR, tree}})->status.code, 0);
  longhaul_ = tree + "/bin/longhaul";
  const auto result = run({}, {kScenarios, "plain"});
  EXPECT_EQ(result.out + result.err, "ok\n");
  EXPECT_GT(kernel("churn").at("suspensions"), 0);

  ASSERT_TRUE(platform::remove_file(tree + "/lib/longhaul/liblonghaul_interpose.so"));
  const auto broken = run({}, {kScenarios, "plain"});
  EXPECT_EQ(broken.out, "");
  EXPECT_THAT(broken.err, HasSubstr("liblonghaul_interpose.so' is missing"));
}

TEST_F(LonghaulRun, BadInputGetsOneLineAndStartsNothing) {
  environment_["CUDA_VISIBLE_DEVICES"] = "";
  const struct {
    Words arguments;
    const char* says;
  } cases[] = {
      {{"--slice", "50", "--", "echo"}, "unit"},
      {{"--slice", "soon", "--", "echo"}, "'soon'"},
      {{"--slice", "0ms", "--", "echo"}, "'0ms'"},
      {{"--slice", "off", "--strict", "--", "echo"}, "drop one"},
      {{"--batching", "yes", "--", "echo"}, "'yes'"},
      {{"--device", "tpu", "--", "echo"}, "tpu"},
      {{"--watchdog", "2s", "--", "echo"}, "--device cpu"},
      {{"--device", "cpu", "--watchdog", "2", "--", "echo"}, "unit"},
      {{"--device", "cpu", "--watchdog", "0s", "--", "echo"}, "'0s'"},
      {{"--device", "cpu", "--report", folder_.path_of("none/r.json"), "--", "echo"}, "none/r.json"},
      {{"--device", "cpu", "--report", folder_.path(), "--", "echo"}, "--report"},
      {{"--", "./no such program"}, "no such program"},
      {{"--", "echo"}, "add --device cpu"},
      {{"--device", "cpu", "--", LONGHAUL_BINARY_DIR "/tests/static_runtime_api"}, "-cudart shared"},
  };
  for (const auto& [arguments, says] : cases) {
    const auto result = run_exactly(arguments);
    EXPECT_NE(result.status.code, 0) << says;
    EXPECT_EQ(result.out, "") << says;
    EXPECT_EQ(occurrences(result.err, "\n"), 1U) << result.err;
    EXPECT_THAT(result.err, HasSubstr(says));
  }
}

}  // namespace
}  // namespace longhaul
