// The workloads, unmodified, through all of longhaul on the CPU device.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "cli/agreement.h"
#include "cpu_driver/environment.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"

namespace longhaul {
namespace {

using testing::HasSubstr;

constexpr const char* kLonghaul = LONGHAUL_BINARY_DIR "/bin/longhaul";
constexpr const char* kTinyScale = "0.00001";

std::string contents_of(const std::string& path) { return platform::read_file(path, 1 << 24).value(); }

struct Outcome {
  platform::CapturedRun run;
  nlohmann::json kernels;

  // Of the kernels with this text in their name.
  std::uint64_t total(const char* field, const std::string& name = "") const {
    std::uint64_t sum = 0;
    for (const nlohmann::json& kernel : kernels) {
      if (kernel.at("name").get<std::string>().find(name) != std::string::npos) {
        sum += kernel.at(field).get<std::uint64_t>();
      }
    }
    return sum;
  }
};

Outcome run_workload(const std::string& name, const char* scale, const std::vector<std::string>& options,
                     const std::optional<std::string>& seed = std::nullopt) {
  const platform::TemporaryFolder folder = platform::TemporaryFolder::create().value();
  const std::string report = folder.path_of("report.json");
  platform::Command command = {{kLonghaul, "run", "--device", "cpu", "--report", report},
                               {{cpu_driver::kClockVariable, "virtual"}, {cpu_driver::kSeedVariable, seed}}};
  command.arguments.insert(command.arguments.end(), options.begin(), options.end());
  command.arguments.insert(command.arguments.end(), {"--", LONGHAUL_WORKLOADS_DIR "/" + name, scale});
  platform::CapturedRun run = platform::run_and_capture(command).value();
  return {std::move(run), nlohmann::json::parse(contents_of(report)).at("kernels")};
}

struct Workload {
  std::string name;
  // Those with an unbounded loop.
  std::vector<std::string> suspending_kernels;
  // The labels of lines whose last bits a GPU changes, through approximate instructions, fusing or tensor
  // cores.
  std::set<std::string> inexact_lines;

  friend std::ostream& operator<<(std::ostream& out, const Workload& workload) {
    return out << workload.name;
  }
};

const Workload kWorkloads[] = {
    {"cub_algorithms", {"DeviceRadixSortSingleTileKernel", "DeviceReduceSingleTileKernel"}},
    {"digit_sum", {"count_small_sums"}},
    {"divergent_barrier", {"exchange"}},
    {"graph_replay", {"churn"}},
    {"grid_sync", {"evolve"}},
    {"host_device_loop", {"scramble_columns"}},
    {"huge_grid", {}},
    {"local_pointers", {"wander"}},
    {"mandelbrot", {"mandelbrot"}, {"orbit_sums"}},
    {"many_launches", {"advance"}},
    {"module_state", {"hash_and_tally"}},
    {"monte_carlo", {"simulate"}, {"price", "payoffs"}},
    {"nbody", {"accelerate"}, {"accelerations"}},
    {"sgemm", {"sgemm"}},
    {"sqrt_sum", {"sqrt_sum"}},
    {"stream_order", {"absorb"}},
    {"stream_triad", {"triad"}},
    {"voxel_eigen", {"voxel_eigen"}, {"eigenvalues"}},
    {"warp_collectives", {"collectives"}},
    {"wmma_gemm", {"wmma_gemm"}, {"c"}},
};

// The lines of an output, with an inexact one cut down to its label.
std::vector<std::string> exact_part(const std::string& output, const Workload& workload) {
  std::vector<std::string> lines;
  std::istringstream stream(output);
  for (std::string line; std::getline(stream, line);) {
    const std::string label = line.substr(0, line.find(' '));
    lines.push_back(workload.inexact_lines.contains(label) ? label : line);
  }
  return lines;
}

class Workloads : public testing::TestWithParam<Workload> {};

TEST_P(Workloads, PrintsTheSameHoweverItIsSliced) {
  const Workload& workload = GetParam();
  const Outcome whole = run_workload(workload.name, kTinyScale, {"--slice", "off"});
  ASSERT_EQ(whole.run.status.code, 0) << whole.run.err;
  EXPECT_EQ(whole.total("suspensions"), 0U);
  const std::string on_gpu = contents_of(LONGHAUL_SOURCE_DIR "/workloads/expected/" + workload.name + ".txt");
  EXPECT_EQ(exact_part(whole.run.out, workload), exact_part(on_gpu, workload));

  for (const std::optional<std::string>& seed :
       {std::optional<std::string>(), std::optional<std::string>("1")}) {
    SCOPED_TRACE("seed " + seed.value_or("none"));
    const Outcome sliced = run_workload(workload.name, kTinyScale, {"--slice", "stress"}, seed);
    EXPECT_EQ(sliced.run.status.code, 0) << sliced.run.err;
    EXPECT_EQ(sliced.run.out, whole.run.out);
    if (!seed) cli::expect_inspect_agrees(LONGHAUL_WORKLOADS_DIR "/" + workload.name, sliced.kernels);
    for (const std::string& kernel : workload.suspending_kernels) {
      EXPECT_GT(sliced.total("suspensions", kernel), 0U) << kernel << "\n" << sliced.run.err;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Workloads, testing::ValuesIn(kWorkloads),
                         [](const auto& test) { return test.param.name; });

TEST(WorkloadList, NamesEveryWorkload) {
  const std::vector<std::string> files = platform::list_folder(LONGHAUL_SOURCE_DIR "/workloads").value();
  std::set<std::string> sources, listed;
  for (const std::string& file : files) {
    if (file.ends_with(".cu")) sources.insert(file);
  }
  for (const Workload& workload : kWorkloads) listed.insert(workload.name + ".cu");
  EXPECT_EQ(listed, sources);
}

TEST(Watchdog, KillsTheWholeKernelButNotItsSlices) {
  constexpr const char* kScale = "0.005";
  const Outcome unwatched = run_workload("sqrt_sum", kScale, {"--slice", "off"});
  ASSERT_EQ(unwatched.run.status.code, 0) << unwatched.run.err;

  const Outcome killed = run_workload("sqrt_sum", kScale, {"--watchdog", "500us", "--slice", "off"});
  EXPECT_EQ(killed.run.status.code, 1);
  EXPECT_EQ(killed.run.out, "");
  EXPECT_THAT(killed.run.err, HasSubstr("the launch timed out and was terminated"));

  const Outcome sliced = run_workload("sqrt_sum", kScale, {"--watchdog", "500us", "--slice", "100us"});
  EXPECT_EQ(sliced.run.status.code, 0) << sliced.run.err;
  EXPECT_EQ(sliced.run.out, unwatched.run.out);
  EXPECT_EQ(sliced.total("launches"), 1U);
  EXPECT_GT(sliced.total("suspensions"), 5U);
}

}  // namespace
}  // namespace longhaul
