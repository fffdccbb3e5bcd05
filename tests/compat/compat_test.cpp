// The kernels and the builds of docs/compatibility.md, from CUDA C++ through all of longhaul on the CPU
// device.
#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "compat/fixture.h"

namespace longhaul {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kOldPtxas = LONGHAUL_OLD_CUDA_DIR "/bin/ptxas";
constexpr const char* kOldNvrtc = LONGHAUL_OLD_CUDA_DIR "/lib/libnvrtc.so.12";

std::string line_with(const std::string& text, const std::string& start) {
  const std::size_t at = text.find(start);
  EXPECT_NE(at, std::string::npos) << start << " in " << text;
  return at == std::string::npos ? "" : text.substr(at, text.find('\n', at) - at);
}

TEST_F(Compat, EveryHazardSurvivesSlicing) {
  const std::string output = holds(
      {built("hazards"), kTinyScale},
      {"recursion", "heap", "print_and_assert", "register_limit", "largest_shared", "grid_constant",
       "async_copies", "texture_fetches", "named_barriers", "wide_tiles", "clock_wait", "global_barrier"});
  EXPECT_THAT(output, HasSubstr("round 4 of 9: "));
}

TEST_F(Compat, AnAssertionFailsInALaterSliceAsItDoesUnsliced) {
  const Outcome whole = run({built("hazards"), "fail"}, "off");
  const Outcome sliced = run({built("hazards"), "fail"}, "stress");
  EXPECT_THAT(whole.run.out, testing::EndsWith("\ncudaErrorAssert\nthen cudaErrorAssert\n"));
  EXPECT_EQ(sliced.run.out, whole.run.out);
  EXPECT_EQ(sliced.run.status.code, 3);
  EXPECT_EQ(line_with(sliced.run.err, "hazards.cu:"), line_with(whole.run.err, "hazards.cu:"));
  EXPECT_THAT(sliced.run.err, HasSubstr("block (0,0,0), thread (5,0,0)"));
  expect_suspended(sliced, {"print_and_assert"});
}

TEST_F(Compat, CubSortsAndScansSeveralTiles) {
  holds({built("cub_tiles"), kTinyScale}, {"DeviceRadixSortOnesweepKernel", "DeviceScanKernel"});
}

TEST_F(Compat, EachRefusedFeatureHasItsOwnReason) {
  std::map<std::string, std::string> codes;
  for (const nlohmann::json& kernel : inspect(built("refused"))) {
    codes[kernel.at("symbol")] =
        kernel.at("method") == "threads" ? "sliced" : kernel.at("reason_code").get<std::string>();
  }
  const std::map<std::string, std::string> expected = {{"plain", "sliced"},
                                                       {"cluster_size", "clusters"},
                                                       {"cluster_barrier", "clusters"},
                                                       {"memory_barrier", "mbarrier"},
                                                       {"warpgroup_product", "wgmma"},
                                                       {"parent", "dynamic-parallelism"}};
  EXPECT_EQ(codes, expected);
}

TEST_F(Compat, DebugBuild) { holds({built("debug"), kTinyScale}); }

TEST_F(Compat, LineInfoNamesTheSourceLineOfASafepoint) {
  holds({built("lineinfo"), kTinyScale});
  const nlohmann::json kernels = inspect(built("lineinfo"));
  std::set<std::int64_t> lines;
  for (const nlohmann::json& safepoint : kernels.at(0).at("safepoints")) {
    // The others lie in the toolkit's inlined intrinsics.
    if (!safepoint.at("source_file").get<std::string>().ends_with("churn.cuh")) continue;
    lines.insert(safepoint.at("source_line").get<std::int64_t>());
  }
  const std::string source = contents_of(kChurnSource);
  const std::string before_loop = source.substr(0, source.find("// The main loop."));
  EXPECT_THAT(lines, testing::Contains(1 + std::ranges::count(before_loop, '\n')));
}

TEST_F(Compat, LinkedFilesKeepTheirOwnStaticVariablesAndStrings) {
  EXPECT_THAT(holds({built("linked"), kTinyScale}, {"churn", "spell"}),
              testing::StartsWith("second file: count 5060\nfirst file: calls 130\n"
                                  "second file: count 5120\nfirst file: calls 160\n"
                                  "sums 6624 3180, calls 160 5120\n"));
}

TEST_F(Compat, FastMathStillFlushesSubnormals) {
  EXPECT_THAT(holds({built("fast_math"), kTinyScale}), HasSubstr("subnormals 00000000"));
  EXPECT_NE(line_with(ordinary_output(), "subnormals"), "subnormals 00000000");
}

TEST_F(Compat, ProductsStayUnfusedWhereTheBuildSaysSo) {
  EXPECT_NE(line_with(holds({built("no_fmad"), kTinyScale}), "reals"), line_with(ordinary_output(), "reals"));
}

TEST_F(Compat, RegisterCap) { EXPECT_EQ(holds({built("few_registers"), kTinyScale}), ordinary_output()); }

TEST_F(Compat, OfSeveralTargetsTheDevicesOwnIsSliced) {
  EXPECT_THAT(holds({built("many_targets"), kTinyScale}), HasSubstr("architecture 900\n"));
}

TEST_F(Compat, LibraryOpenedAtRunTime) {
  EXPECT_EQ(holds({kLoader, "library", built("library"), kTinyScale}), ordinary_output());
}

TEST_F(Compat, Nvrtc) {
  NEED_COMPILER(LONGHAUL_NVRTC)
  library_path_ = folder_of(LONGHAUL_NVRTC);  // NVRTC loads a second library by its name.
  EXPECT_THAT(holds({kLoader, "nvrtc", LONGHAUL_NVRTC, kChurnSource, "compute_80"}),
              HasSubstr("architecture 800\n"));
}

TEST_F(Compat, Clang) {
  NEED_COMPILER(LONGHAUL_CLANG)
  const std::string ptx = folder_.path_of("clang.ptx");
  for (const char* level : {"-O0", "-O3"}) {
    // With no headers, it does not matter whether this clang knows the toolkit.
    succeed({{LONGHAUL_CLANG, "-x", "cuda", "--cuda-device-only", "--cuda-gpu-arch=sm_75", "-nocudainc",
              "-nocudalib", "-Xclang", "-target-feature", "-Xclang", "+ptx70", level, "-S", kChurnSource,
              "-o", ptx}});
    EXPECT_THAT(holds({kLoader, "ptx", ptx}), HasSubstr("architecture 750\n"));
  }
}

class OldGpu : public Compat, public testing::WithParamInterface<int> {};

TEST_P(OldGpu, PtxOfCuda12RewritesAndAssemblesForItsOwnTarget) {
  NEED_COMPILER(kOldPtxas)
  const std::string version = std::to_string(GetParam());
  const bool before_volta = GetParam() < 70;
  const std::string libraries = folder_of(kOldNvrtc) + ":" LONGHAUL_BINARY_DIR "/lib/longhaul/cpu";
  const std::string text = succeed({{kLoader, "print", kOldNvrtc, kChurnSource, "compute_" + version},
                                    {{"LD_LIBRARY_PATH", libraries}}})
                               .out;
  ASSERT_THAT(text, HasSubstr(".version 8.0\n.target sm_" + version));
  EXPECT_THAT(text, HasSubstr(before_volta ? "shfl.bfly" : "shfl.sync.bfly"));
  EXPECT_THAT(text, HasSubstr(before_volta ? "vote.ballot" : "vote.sync.ballot"));
  const std::string original = folder_.path_of("original.ptx"), rewritten = folder_.path_of("rewritten.ptx");
  ASSERT_TRUE(platform::write_file_atomically(original, text, {.durable = false}));
  EXPECT_THAT(inspect(original).at(0).at("safepoints"), Not(testing::IsEmpty()));

  for (const bool stress : {false, true}) {
    platform::Command rewrite = {{kLonghaul, "rewrite", original, "-o", rewritten}};
    if (stress) rewrite.arguments.emplace_back("--stress");
    EXPECT_EQ(succeed(rewrite).err, "");
    succeed({{kOldPtxas, "-arch=sm_" + version, rewritten, "-o", folder_.path_of("rewritten.cubin")}});
  }
  // A seed splits warps at random, which code for GPUs before Volta need not survive.
  holds({kLoader, "ptx", original}, {"churn"}, !before_volta);
}

INSTANTIATE_TEST_SUITE_P(, OldGpu, testing::Values(50, 61, 70, 75), testing::PrintToStringParamName());

}  // namespace
}  // namespace longhaul
