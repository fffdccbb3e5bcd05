// What needs ptxas: that it accepts rewritten kernels, and that its choices of fusion are kept.
#ifdef LONGHAUL_PTXAS

#include <gtest/gtest.h>

#include "platform/file.h"
#include "platform/process.h"
#include "platform/temporary_folder.h"
#include "rewrite/kernels.h"

namespace longhaul::rewrite {
namespace {

constexpr std::uint64_t kLargestFile = 1 << 26;

Result<std::string> run_ptxas(const std::string& text, const char* option) {
  const auto folder = platform::TemporaryFolder::create().value();
  EXPECT_TRUE(platform::write_file_atomically(folder.path_of("in.ptx"), text, {.durable = false}));
  const auto run = platform::run_and_capture({{LONGHAUL_PTXAS, option, "-arch=sm_90",
                                               folder.path_of("in.ptx"), "-o", folder.path_of("out.cubin")}})
                       .value();
  if (run.status.code != 0) return fail("{}", run.err);
  return platform::read_file(folder.path_of("out.cubin"), kLargestFile);
}

// For linking, as the driver would assemble it.
OrRefusal<RewrittenKernel> rewritten_with_ptxas(const std::string& body, bool may_change_rounding = false) {
  const auto assemble = [](const std::string& text) {
    return std::optional(run_ptxas(text, "--compile-only").value());
  };
  auto kernel =
      rewritten("ld.global.v2.f32 {%a, %b}, [%o]; mov.f32 %s, %b;" + body + "mov.b32 %x, %s;",
                {.may_change_rounding = may_change_rounding, .assemble = assemble}, ".const .f32 scale;");
  if (kernel) {
    EXPECT_TRUE(assemble(ptx::print(kernel->module)));
  }
  return kernel;
}

TEST(Assembler, AcceptsEveryRewrittenWorkloadKernel) {
  int kernels = 0;
  const std::vector<std::string> files = platform::list_folder(LONGHAUL_WORKLOADS_DIR).value();
  for (const std::string& file : files) {
    if (!file.ends_with(".ptx")) continue;
    const ptx::Module module =
        ptx::parse(platform::read_file(LONGHAUL_WORKLOADS_DIR "/" + file, kLargestFile).value()).value();
    for (const ptx::Function& function : module.functions) {
      if (!function.is_kernel) continue;
      const auto kernel = differential::rewrite_verified(module, function.name, {.batch = true});
      ASSERT_TRUE(kernel) << function.name << ": " << kernel.error().reason;
      const auto code = run_ptxas(ptx::print(kernel->module), "-O0");
      EXPECT_TRUE(code) << function.name << ": " << code.error().message;
      ++kernels;
    }
  }
  EXPECT_GE(kernels, 30);
}

// A GPU from Volta on may be given PTX for an older target, in which newer instructions are errors.
TEST(Assembler, AcceptsAMaskedWaitInPtxForAnOldTarget) {
  std::string text = kernel_text(
      "A: atom.global.add.u32 %y, [%o], 1; add.u32 %x, %x, 3; setp.lt.u32 %q, %x, %n; @%q bra A;");
  text.replace(text.find("sm_90"), 5, "sm_52");
  const RewrittenKernel kernel = rewrite_kernel(ptx::parse(text).value(), "k").value();
  ASSERT_TRUE(mentions(kernel, "__longhaul_wait_k"));
  const auto code = run_ptxas(ptx::print(kernel.module), "-O3");
  EXPECT_TRUE(code) << code.error().message;
}

// The outer loop's progress probe serves both inner loops, so it moves into a function, without what only a
// kernel can
// read.
TEST(Assembler, AcceptsASharedProbeHoweverItsBoundIsRead) {
  const auto loop = [](const std::string& label, const std::string& counter, const std::string& body) {
    return "mov.u64 " + counter + ", 0;" + label + ":" + body + "add.s64 " + counter + ", " + counter +
           ", 1; setp.lt.s64 %p, " + counter + ", bound; @%p bra " + label + ";";
  };
  const std::string work = "mad.lo.u32 %x, %x, 33, 1;";
  const std::string loops = loop("Outer", "i", loop("First", "j", work) + loop("Second", "j", work));
  for (const char* bound :
       {"ld.param.s32 bound, [count];", "mov.u32 %y, in; add.u32 %j, %y, 4; ld.param.s32 bound, [%j];",
        ".const .u64 five = 500000; ld.const.u64 bound, [five];"}) {
    std::string text = kernel_text(std::string(".reg .b64 i, j, bound;") + bound + loops);
    text.insert(text.find("k("), "%");
    const RewrittenKernel kernel = differential::rewrite_verified(ptx::parse(text).value(), "%k").value();
    const std::string printed = ptx::print(kernel.module);
    EXPECT_NE(printed.find("__longhaul_gauge"), std::string::npos) << bound;
    const auto code = run_ptxas(printed, "-O0");
    EXPECT_TRUE(code) << bound << ": " << code.error().message;
  }
}

TEST(Fusion, AProductThatPtxasFusesIntoALoopBecomesExplicit) {
  for (const char* product : {"mul.f32 %m, %a, %f;", "ld.const.f32 %f, [scale]; mul.f32 %m, %a, %f;",
                              "mul.f32 %m, %a, 0f3fa66666; neg.f32 %m, %m;"}) {
    const RewrittenKernel kernel = rewritten_with_ptxas(product + counted("sub.f32 %s, %s, %m;")).value();
    EXPECT_TRUE(mentions(kernel, "fma.rn.f32")) << product;
    EXPECT_FALSE(mentions(kernel, "sub.f32")) << product;
  }
}

TEST(Fusion, AProductThatPtxasKeepsApartIsRounded) {
  const RewrittenKernel kernel =
      rewritten_with_ptxas("mul.f32 %m, %a, %b;" + counted("add.f32 %s, %s, %m;")).value();
  EXPECT_TRUE(mentions(kernel, "mul.rn.f32"));
  EXPECT_FALSE(mentions(kernel, "fma"));
}

TEST(Fusion, SurvivesAGuardedBarrier) {
  EXPECT_TRUE(
      mentions(rewritten_with_ptxas(counted("mul.f32 %m, %s, %a; bar.sync 0; add.f32 %s, %m, %b;")).value(),
               "fma.rn.f32"));
}

TEST(Fusion, InOnlySomeIterationsIsRefused) {
  const std::string carried = "add.f32 %s, %m, %s; mul.f32 %m, %s, %b;";
  EXPECT_EQ(rewritten_with_ptxas("mul.f32 %m, %a, %b;" + counted(carried)).error().code, "fused-arithmetic");
  EXPECT_TRUE(rewritten_with_ptxas("mul.f32 %m, %a, %b;" + counted(".pragma \"nounroll\";" + carried)));
}

TEST(Fusion, ThatIsRefusedIsLeftOutIfRoundingMayChange) {
  for (const char* loop : {"add.f32 %s, %m, %s; mul.f32 %m, %s, %b;",
                           "neg.f32 %s, %a; add.f32 %f, %s, %m; st.global.f32 [%o], %f;"}) {
    const std::string body = "mul.f32 %m, %a, %b;" + counted(loop);
    EXPECT_NE(rewritten_with_ptxas(body).error().cure.find("--allow rounding"), std::string::npos);
    const RewrittenKernel kernel = rewritten_with_ptxas(body, true).value();
    EXPECT_FALSE(kernel.manifest.safepoints.empty());
    EXPECT_TRUE(mentions(kernel, "mul.rn.f32"));
  }
}

TEST(Fusion, OfASumThatPtxasMayLiftOutOfItsLoopIsRefused) {
  const std::string body =
      "mul.f32 %m, %a, %b;" + counted("neg.f32 %s, %a; add.f32 %f, %s, %m; st.global.f32 [%o], %f;");
  EXPECT_EQ(rewritten_with_ptxas(body).error().code, "fused-arithmetic");
}

TEST(Fusion, ThroughUsesThatPtxasSeesPastIsRefused) {
  const std::string product = "mul.f32 %m, %a, %f;";
  const std::string sum = counted("add.f32 %s, %s, %m;");
  for (const std::string& body :
       {product + "abs.f32 %b, %m;" + sum,
        product + "mov.b64 %w, {%m, %a};" + counted("") + "mov.b64 {%m, %a}, %w; add.f32 %s, %s, %m;",
        ".local .f32 slot;" + counted("") + product +
            "st.local.f32 [slot], %m; ld.local.f32 %b, [slot]; add.f32 %s, %s, %b;"}) {
    const auto kernel = rewritten_with_ptxas(body);
    ASSERT_FALSE(kernel) << body;
    EXPECT_EQ(kernel.error().code, "fused-arithmetic");
  }
}

TEST(Fusion, WithinABlockNeedsNoAssembler) {
  const Options failing = {.assemble = [](const std::string&) { return std::optional<std::string>(); }};
  EXPECT_TRUE(
      mentions(rewritten(counted("mul.f32 %m, %s, %f; add.f32 %s, %m, %f;"), failing).value(), "mul.f32"));
  EXPECT_EQ(rewritten("mul.f32 %m, %f, %f;" + counted("add.f32 %s, %m, %s;"), failing).error().code,
            "fused-arithmetic");
}

TEST(Fusion, IsForbiddenWhereTheOriginalForbadeIt) {
  const RewrittenKernel kernel =
      rewritten(counted("mul.f32 %m, %s, %f; add.f32 %s, %m, %f;"), {.fuse_multiply_add = false}).value();
  EXPECT_TRUE(mentions(kernel, "mul.rn.f32"));
  EXPECT_TRUE(mentions(kernel, "add.rn.f32"));
}

}  // namespace
}  // namespace longhaul::rewrite

#endif
