// `inspect` and `rewrite`, as a user runs them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/version.h"
#include "image/fatbin_builder.h"
#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"

namespace longhaul::cli {
namespace {

using testing::HasSubstr;

const std::string kOneKernel = R"(.version 8.0
.target sm_90
.address_size 64
.file 1 "count.cu"
.visible .entry _Z5countPj(.param .u64 out) {
  .reg .b32 x; .reg .b64 address; .reg .pred more;
  ld.param.u64 address, [out];
  ld.global.u32 x, [address];
again:
  .loc 1 12 3
  mad.lo.u32 x, x, 1664525, 1013904223;
  setp.ne.u32 more, x, 0;
  @more bra again;
  st.global.u32 [address], x;
  ret;
}
)";
// This stores 300, and has one of each thing that two builds of a kernel are compared by.
const std::string kTwoBuilds = R"(.version 8.6
.target sm_90
.address_size 64
.global .u32 stride[2] = {3};
.visible .entry count(.param .u64 out) .maxntid 64, 1, 1 {
  .shared .align 4 .b8 tile[128];
  .reg .b32 x, step; .reg .b64 address; .reg .pred more;
  ld.param.u64 address, [out];
  ld.global.u32 step, [stride];
  mov.u32 x, 0;
again:
  add.u32 x, x, step;
  st.volatile.shared.u32 [tile], x;
  setp.lt.u32 more, x, 300;
  @more bra again;
  st.global.u32 [address], x;
  ret;
}
)";
const std::string kUnknownKernel = ".visible .entry odd() {\nagain: frobnicate.b32; bra again; }\n";

class Files : public testing::Test {
 protected:
  static platform::CapturedRun longhaul(std::vector<std::string> arguments) {
    // The verdicts must not depend on this machine's GPU.
    if (arguments.size() > 1 && arguments[0] == "inspect" && std::ranges::count(arguments, "--gpu") == 0)
      arguments.insert(arguments.end(), {"--gpu", "any"});
    arguments.insert(arguments.begin(), LONGHAUL_BINARY_DIR "/bin/longhaul");
    return platform::run_and_capture({arguments}).value();
  }

  static nlohmann::json kernels_of(const std::string& file, const char* gpu = "any") {
    const auto run = longhaul({"inspect", file, "--json", "--gpu", gpu});
    EXPECT_EQ(run.status.code, 0);
    EXPECT_EQ(run.err, "");
    return nlohmann::json::parse(run.out).at("kernels");
  }

  static void expect_one_line(const platform::CapturedRun& run, int code, const std::string& part) {
    EXPECT_EQ(run.status, platform::ExitStatus{code}) << part;
    EXPECT_EQ(run.out, "");
    EXPECT_TRUE(run.err.starts_with("longhaul: ") && std::ranges::count(run.err, '\n') == 1) << run.err;
    EXPECT_NE(run.err.find(part), std::string::npos) << run.err;
  }

  static std::string read(const std::string& file) { return platform::read_file(file, 1 << 24).value(); }

  std::string path(std::string_view name) const { return folder_.path_of(name); }

  std::string write(std::string_view name, std::string_view bytes) const {
    EXPECT_TRUE(platform::write_file_atomically(path(name), bytes, {.durable = false}));
    return path(name);
  }

  std::string assemble(const std::string& file) const {
    const auto run =
        platform::run_and_capture({{LONGHAUL_PTXAS, "-arch=sm_90", file, "-o", path("out.cubin")}}).value();
    EXPECT_EQ(run.status.code, 0) << run.err;
    return path("out.cubin");
  }

  // Writes a fatbin with kTwoBuilds as machine code for sm_90, and as PTX for `sm` with every `from`
  // replaced.
  std::string write_two_builds(std::uint32_t sm, const std::string& from = "ret",
                               const std::string& to = "ret") {
    if (cubin_.empty()) cubin_ = read(assemble(write("own.ptx", kTwoBuilds)));
    std::string other = kTwoBuilds;
    other.replace(other.find("sm_90"), 5, "sm_" + std::to_string(sm));
    for (auto at = other.find(from); at != std::string::npos; at = other.find(from, at + to.size()))
      other.replace(at, from.size(), to);
    return write("two.fatbin",
                 image::make_fatbin({{image::TestEntry::kCubin, 90, cubin_}, {.sm = sm, .code = other}}));
  }

  static nlohmann::json with_other_ptx(const std::string& file) {
    const auto run = longhaul(
        {"inspect", file, "--json", "--gpu", "sm_90", "--allow", "other-ptx", "--allow", "rounding"});
    return nlohmann::json::parse(run.out).at("kernels").at(0);
  }

 private:
  std::string cubin_;
  platform::TemporaryFolder folder_ = platform::TemporaryFolder::create().value();
};

TEST_F(Files, InspectGivesSafepointsOrTheReasonAndCure) {
  const auto kernels = kernels_of(write("two.ptx", kOneKernel + kUnknownKernel));
  ASSERT_EQ(kernels.size(), 2U);
  const auto& count = kernels[0];
  EXPECT_EQ(count.at("name"), "count(unsigned int*)");
  EXPECT_EQ(count.at("symbol"), "_Z5countPj");
  EXPECT_EQ(count.at("sliceable"), true);
  EXPECT_TRUE(count.at("reason").is_null());
  EXPECT_GE(count.at("saved_bytes_per_thread"), 4);
  EXPECT_EQ(count.at("safepoints").at(0).at("source_file"), "count.cu");
  EXPECT_EQ(count.at("safepoints").at(0).at("source_line"), 12);

  const auto& odd = kernels[1];
  EXPECT_EQ(odd.at("sliceable"), false);
  EXPECT_EQ(odd.at("reason_code"), "unknown-instruction");
  EXPECT_EQ(odd.at("reason_ptx_line"), 18);
  EXPECT_TRUE(odd.at("cure").is_string());

  const std::string text = longhaul({"inspect", path("two.ptx")}).out;
  EXPECT_TRUE(text.starts_with("count(unsigned int*)\n  sliceable")) << text;
  EXPECT_NE(text.find("frobnicate"), std::string::npos);
  EXPECT_THAT(text, HasSubstr("\n1 of 2 kernels can be sliced.\nThat holds for sm_90 to sm_121."));
}

TEST_F(Files, InspectReadsPrograms) {
  for (const char* program :
       {LONGHAUL_WORKLOADS_DIR "/sqrt_sum", LONGHAUL_BINARY_DIR "/tests/linked_program"}) {
    const auto kernels = kernels_of(program);
    ASSERT_EQ(kernels.size(), 1U) << program;
    EXPECT_EQ(kernels[0].at("sliceable"), true) << kernels;
    EXPECT_FALSE(kernels[0].at("safepoints").empty());
  }
}

TEST_F(Files, InspectNamesKernelsThatHaveNoUsablePtx) {
  // With line info, ptxas would put the PTX into the cubin.
  const std::string cubin =
      assemble(write("one.ptx", ".version 8.0\n.target sm_90\n.visible .entry _Z5countPj() { ret; }"));
  const auto kernel = kernels_of(cubin).at(0);
  EXPECT_EQ(kernel.at("name"), "count(unsigned int*)");
  EXPECT_EQ(kernel.at("reason_code"), "no-ptx");
  EXPECT_THAT(kernel.at("cure").get<std::string>(), HasSubstr("-lineinfo"));

  const std::string fatbin =
      image::make_fatbin({{image::TestEntry::kCubin, 90, read(cubin)}, {.code = kOneKernel + "?"}});
  const auto twice = kernels_of(write("twice.fatbin", fatbin + fatbin));
  ASSERT_EQ(twice.size(), 1U);
  EXPECT_EQ(twice[0].at("reason_code"), "unreadable-ptx");
}

TEST_F(Files, InspectAnswersForOneGpu) {
  const std::string empty =
      ".version 8.6\n.target sm_90\n.address_size 64\n.visible .entry _Z5countPj() { ret; }";
  std::string later = kOneKernel;
  later.replace(0, later.find("\n.address"), ".version 8.6\n.target sm_100");
  const std::string cubin = read(assemble(write("empty.ptx", empty)));
  const std::string file = write(
      "two.fatbin", image::make_fatbin({{image::TestEntry::kCubin, 90, cubin}, {.sm = 100, .code = later}}));
  const auto verdict = [&](const char* gpu) {
    const auto kernel = kernels_of(file, gpu).at(0);
    return nlohmann::json({kernel.at("method"), kernel.at("reason_code"), kernel.at("gpus").front()}).dump();
  };
  EXPECT_EQ(verdict("sm_120"), R"(["threads",null,"sm_100"])");
  EXPECT_EQ(verdict("any"), verdict("sm_120"));
  EXPECT_EQ(verdict("sm_90"), R"(["blocks","ptx-of-other-architecture","sm_90"])");
  EXPECT_EQ(verdict("sm_86"), R"([null,"no-code-for-device","sm_86"])");
  EXPECT_THAT(longhaul({"inspect", file, "--gpu", "sm_90"}).out,
              HasSubstr("1 of 1 kernel can be sliced, 1 of them by whole blocks only.\nThat is for sm_90."));
  for (const char* wrong : {"86", "sm_8", "sm_86x", ""})
    expect_one_line(longhaul({"inspect", file, "--gpu", wrong}), 1, "give one such as sm_86");
}

TEST_F(Files, OtherPtxIsUsedOnlyIfAllowed) {
  for (const std::uint32_t sm : {75U, 100U}) {
    const std::string file = write_two_builds(sm);
    const auto refused = kernels_of(file, "sm_90").at(0);
    EXPECT_EQ(refused.at("method"), "blocks");
    EXPECT_THAT(refused.at("cure").get<std::string>(), HasSubstr("`longhaul check --allow other-ptx`"));
    const auto allowed = with_other_ptx(file);
    EXPECT_EQ(allowed.at("method"), "threads");
    EXPECT_EQ(allowed.at("target"), "compute_" + std::to_string(sm));
  }
  const auto without_ptx = kernels_of(path("out.cubin"), "sm_90").at(0);
  EXPECT_EQ(without_ptx.at("cure").get<std::string>().find("--allow"), std::string::npos);
  expect_one_line(longhaul({"inspect", path("out.cubin"), "--allow", "all"}), 2,
                  "choose other-ptx or rounding");
}

TEST_F(Files, OtherPtxThatDiffersFromTheMachineCodeIsRefused) {
  const char* const changes[][3] = {{"entry count", "entry other", "the PTX lacks it"},
                                    {".u64 out", ".u64 out, .param .u32 n", "other parameters"},
                                    {".param .u64 out", ".param .align 8 .b8 out[16]", "other parameters"},
                                    {"maxntid 64", "maxntid 128", "other launch bounds"},
                                    {"maxntid", "reqntid", "other launch bounds"},
                                    {"tile[128]", "tile[256]", "amount of shared memory"},
                                    {"tile[128]", "tile[64]", "amount of shared memory"},
                                    {"stride[2]", "stride[4]", "stride has another size"},
                                    {"{3}", "{5}", "stride has another value"},
                                    {"stride", "pace", "only the PTX has the variable pace"},
                                    {"ld.param.u64 address, [out]", "trap", "only a stub"}};
  for (const auto& [from, to, reason] : changes) {
    const auto kernel = with_other_ptx(write_two_builds(100, from, to));
    ASSERT_EQ(kernel.at("method"), "blocks") << to;
    EXPECT_EQ(kernel.at("reason_code"), "other-ptx-differs");
    EXPECT_THAT(kernel.at("reason").get<std::string>(), HasSubstr(reason));
  }
}

#ifdef LONGHAUL_PYTHON
TEST_F(Files, PtxForALaterGpuSuspendsOnlyIfAllowed) {
  const std::string file = write_two_builds(100);
  const auto run_with = [&](const char* allowed, const char* failing_call = "") {
    const char* const script = LONGHAUL_SOURCE_DIR "/tests/cli/fatbin_user.py";
    return longhaul({"run", "--allow", allowed, "--device", "cpu", "--slice", "stress", "--report",
                     path("report"), "--", "env", std::string("LONGHAUL_CPU_FAIL_CALL=") + failing_call,
                     "LONGHAUL_CPU_FAIL_WITH=218", LONGHAUL_PYTHON, "-BS", script, file});
  };
  const auto reported = [&] { return nlohmann::json::parse(read(path("report"))).at("kernels").at(0); };
  const auto refused = run_with("rounding");
  EXPECT_EQ(refused.status.code, 3);
  EXPECT_THAT(refused.err, HasSubstr("try --allow other-ptx"));
  EXPECT_EQ(run_with("other-ptx").out, "300\n");
  EXPECT_GT(reported().at("suspensions"), 10);
  EXPECT_EQ(run_with("other-ptx", "cuModuleLoadDataEx:1").out, "300\n");
  EXPECT_EQ(reported().at("reason_code"), "other-ptx-rejected");
}
#endif

TEST_F(Files, InspectKnowsClosedLibraries) {
  const std::string gemm = ".visible .entry ampere_sgemm_32x32_nn() { ret; }\n";
  const auto linked = kernels_of(write("program", kOneKernel + gemm));
  EXPECT_EQ(linked.at(0).at("method"), "threads");
  EXPECT_EQ(linked.at(1).at("reason_code"), "closed-library");
  const auto kernel = kernels_of(write("libcufft.so.12", kOneKernel)).at(0);
  EXPECT_EQ(kernel.at("sliceable"), false);
  EXPECT_THAT(kernel.at("reason").get<std::string>(), HasSubstr("cuFFT"));
}

TEST_F(Files, InspectSummarisesManyKernels) {
  std::string text = kOneKernel;
  for (int i = 0; i < 500; ++i) text += ".visible .entry k" + std::to_string(i) + "() { ret; }\n";
  const std::string file = write("many.ptx", text);
  EXPECT_THAT(longhaul({"inspect", file}).out,
              testing::StartsWith("501 kernels\n  sliceable by threads (compute_90)\n\n"));
  EXPECT_THAT(longhaul({"inspect", file, "--all"}).out, HasSubstr("\n501 of 501 kernels can be sliced."));
  EXPECT_THAT(longhaul({"inspect", file, "--kernel", "count(unsigned"}).out,
              HasSubstr("\n1 of 1 kernel can be sliced."));
  EXPECT_EQ(longhaul({"inspect", file, "--kernel", "absent"}).out, "No kernel has 'absent' in its name.\n");
}

TEST_F(Files, InspectKeepsHostileTextAsText) {
  std::string text = kOneKernel;
  text.replace(text.find("count.cu"), 8, R"(\033[2J\042\377.cu)");
  const std::string file = write("odd.ptx", text);
  EXPECT_EQ(longhaul({"inspect", file}).out.find('\033'), std::string::npos);
  EXPECT_EQ(kernels_of(file).at(0).at("safepoints").at(0).at("source_file"), "\033[2J\"\uFFFD.cu");
}

TEST_F(Files, RewriteWritesWhatPtxasAccepts) {
  const std::string input = write("in.ptx", kOneKernel);
  for (const auto& command :
       {std::vector<std::string>{"rewrite", input, "-o", path("out.ptx")},
        std::vector<std::string>{"rewrite", "--stress", input, "-o", path("out.ptx")}}) {
    const auto run = longhaul(command);
    EXPECT_EQ(std::tie(run.status.code, run.out, run.err), std::tuple(0, "", ""));
    EXPECT_NE(read(path("out.ptx")).find("%globaltimer"), std::string::npos);
    assemble(path("out.ptx"));
  }
}

TEST_F(Files, RewriteWarnsOfAKernelThatItLeaves) {
  expect_one_line(longhaul({"rewrite", write("in.ptx", kOneKernel + kUnknownKernel), "-o", path("out.ptx")}),
                  0, "odd is left as it was");
  EXPECT_NE(read(path("out.ptx")).find("frobnicate.b32"), std::string::npos);
}

TEST_F(Files, UnknownSyntaxCostsOnlyTheKernelsThatReachIt) {
  const std::string file = write("in.ptx", kOneKernel + R"(
      .func helper(.reg .b32 n) { .reg .b32 a; add.u32 a, a + 1, 1; ret; }
      .global .u64 table = helper;
      .visible .entry direct() { call helper, (1); }
      .visible .entry indirect() {
        .reg .b64 f; ld.global.u64 f, [table]; p: .callprototype _ (.reg .b32 _); call f, (1), p; })");
  const auto kernels = kernels_of(file);
  ASSERT_EQ(kernels.size(), 3U);
  EXPECT_EQ(kernels[0].at("sliceable"), true);
  for (const auto& kernel : {kernels[1], kernels[2]}) {
    EXPECT_EQ(kernel.at("reason_code"), "unreadable-ptx");
    EXPECT_EQ(kernel.at("reason_ptx_line"), 18);
  }
  EXPECT_EQ(longhaul({"rewrite", file, "-o", path("out.ptx")}).status.code, 0);
  assemble(path("out.ptx"));
}

TEST_F(Files, ACompanionDoesNotSpillToSharedMemory) {
  std::string text = kOneKernel;
  text.replace(text.find("8.0"), 3, "9.0")
      .insert(text.find("ld.param"), R"(.pragma "enable_smem_spilling";)");
  EXPECT_EQ(longhaul({"rewrite", write("in.ptx", text), "-o", path("out.ptx")}).err, "");
  assemble(path("out.ptx"));
}

TEST_F(Files, HowAFileWasSavedChangesNothing) {
  std::string windows = "\xEF\xBB\xBF/* größe */";
  for (const char c : kOneKernel) windows += c == '\n' ? "\r\n" : std::string(1, c);
  const std::string plain = write("plain.ptx", kOneKernel);
  const std::string other = write("my kernel (ü).ptx", windows);
  EXPECT_EQ(kernels_of(other), kernels_of(plain));
  longhaul({"rewrite", plain, "-o", path("a.ptx")});
  longhaul({"rewrite", other, "-o", path("b b.ptx")});
  EXPECT_EQ(read(path("b b.ptx")), read(path("a.ptx")));
}

TEST_F(Files, BadFilesGetOneLineAndLeaveTheOutputAlone) {
  const std::string fatbin = image::make_fatbin({{.code = kOneKernel, .flags = image::TestEntry::kZstd}});
  std::string bomb = fatbin;
  image::poke(bomb, 16 + 56, std::uint64_t{1} << 40);
  const std::string huge = write("huge", "");
  std::filesystem::resize_file(huge, std::uint64_t{5} << 30);

  struct Case {
    std::string file, inspect_says, rewrite_says;
  };
  const std::vector<Case> cases = {
      {path("missing\n.ptx"), "missing\\n.ptx", "missing\\n.ptx"},
      {path(""), "a folder with no checkpoint", "cannot read"},
      {write("empty", ""), "no CUDA code", "line 1: expected `.version`"},
      {write("notes.txt", "hello\n"), "no CUDA code", "line 1: expected `.version`"},
      {LONGHAUL_BINARY_DIR "/bin/longhaul", "no CUDA code", "not PTX"},
      {write("short.fatbin", fatbin.substr(0, 100)), "truncated", "not PTX"},
      {write("short", read(LONGHAUL_WORKLOADS_DIR "/sqrt_sum").substr(0, 9000)), "cut short", "not PTX"},
      {write("bomb.fatbin", bomb), "over the limit", "not PTX"},
      {huge, "limit", "limit"},
      {write("bad.ptx", kOneKernel + ".entry k() {\nbra nowhere; }"), "line 18: the label",
       "line 18: the label"},
      {write("deep.ptx", kOneKernel + ".entry k() " + std::string(99999, '{')), "nesting", "nesting"},
      {write("wide.ptx", std::string("\xFF\xFE.\0v\0e\0", 8)), "save it as UTF-8", "save it as UTF-8"},
  };
  const std::string output = write("out.ptx", "precious");
  for (const Case& bad : cases) {
    expect_one_line(longhaul({"inspect", "--json", bad.file}), 1, bad.inspect_says);
    expect_one_line(longhaul({"rewrite", bad.file, "-o", output}), 1, bad.rewrite_says);
  }
  EXPECT_EQ(read(output), "precious");
  expect_one_line(longhaul({"rewrite", write("in.ptx", kOneKernel), "-o", path("no/out.ptx")}), 1,
                  "no/out.ptx");
}

TEST_F(Files, BadCommandLinesGetOneLine) {
  expect_one_line(longhaul({}), 2, "name a command");
  expect_one_line(longhaul({"inspcet", "a.ptx"}), 2, "'inspcet' is not a command");
  expect_one_line(longhaul({"inspect"}), 2, "FILE is required");
  expect_one_line(longhaul({"inspect", "a.ptx", "--jsno"}), 2, "--jsno");
  expect_one_line(longhaul({"rewrite", "a.ptx"}), 2, "--output is required");
  EXPECT_EQ(longhaul({"--version"}).out, "longhaul " + std::string(version()) + "\n");
}

TEST_F(Files, CommonSlipsGetAHint) {
  const auto run = [](const std::string& file) { return longhaul({"run", "--device", "cpu", file}); };
  expect_one_line(run(write("app.cu", "")), 126, "compile it with nvcc");
  expect_one_line(run(write("script.py", "print(1)")), 126, "'python " + path("script.py"));
  std::filesystem::permissions(path("script.py"), std::filesystem::perms::owner_all);
  expect_one_line(run(path("script.py")), 126, "'python " + path("script.py"));
  expect_one_line(run(path("missing.py")), 127, "no such file");
  expect_one_line(longhaul({"./app", "--size", "9"}), 2, "longhaul run -- ./app");
}

TEST_F(Files, HelpIsACommandAndHasExamples) {
  EXPECT_EQ(longhaul({"help"}).out, longhaul({"--help"}).out);
  EXPECT_NE(longhaul({"help"}).out.find("  longhaul run -- "), std::string::npos);
  for (const std::string command : {"run", "check", "inspect", "rewrite", "doctor", "watchdog"})
    EXPECT_NE(longhaul({"help", command}).out.find("Examples:\n  longhaul " + command), std::string::npos);
}

}  // namespace
}  // namespace longhaul::cli
