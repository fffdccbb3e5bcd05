// The GPU worker, on the CPU device.
#include <gmock/gmock.h>

#include <utility>

#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"

namespace longhaul {
namespace {

const std::string kBuild = LONGHAUL_BINARY_DIR;

TEST(GpuWorker, AgreesWithThreads) {
  const std::string cpu = kBuild + "/lib/longhaul/cpu";
  // On one multiprocessor, threads soon have runs of many indices. On 16, a chunk has several groups of
  // blocks. The second device also keeps the host from managed memory while a kernel runs.
  for (const auto& [multiprocessors, managed] : {std::pair("1", "concurrent"), {"16", "exclusive"}}) {
    const auto folder = platform::TemporaryFolder::create();
    const auto run = platform::run_and_capture({{kBuild + "/tests/ranges/on_gpu", "50001", folder->path()},
                                                {{"LD_LIBRARY_PATH", cpu},
                                                 {"LONGHAUL_CPU_MULTIPROCESSORS", multiprocessors},
                                                 {"LONGHAUL_CPU_MANAGED", managed},
                                                 {"LONGHAUL_CPU_CLOCK", "virtual"},
                                                 {"LONGHAUL_CPU_SEED", "1"}}});
    EXPECT_EQ(run->out + run->err, "0 failures\n") << multiprocessors;
  }
}

TEST(GpuWorker, IsSuspendedAtEverySafepointUnderRun) {
  const auto folder = platform::TemporaryFolder::create();
  const std::string report = folder->path_of("report.json");
  const auto run = platform::run_and_capture(
      {{kBuild + "/bin/longhaul", "run", "--device", "cpu", "--slice", "stress", "--report", report, "--",
        kBuild + "/examples/digit_sum", "20000", "--check"},
       {{"LONGHAUL_CPU_MULTIPROCESSORS", "16"}}});
  EXPECT_EQ(run->status.code, 0) << run->err;
  EXPECT_EQ(run->out, "dynamic programming: 17659\nbrute force: 17659\n");
  EXPECT_THAT(*platform::read_file(report, 1 << 20), testing::ContainsRegex("\"suspensions\": [1-9]"));
}

}  // namespace
}  // namespace longhaul
