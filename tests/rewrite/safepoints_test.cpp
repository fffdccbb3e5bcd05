#include <gtest/gtest.h>

#include <map>

#include "rewrite/kernels.h"

namespace longhaul::rewrite {
namespace {

constexpr const char* kWork = "mad.lo.u32 %x, %x, 33, %i;";
constexpr const char* kDivergentLoop =
    "mov.u32 %j, %t; Own: mad.lo.u32 %x, %x, 3, %j; sub.u32 %j, %j, 1; setp.ne.u32 %q, %j, 0; @%q bra Own;";
constexpr const char* kShuffle = "shfl.sync.bfly.b32 %y, %x, 1, 31, -1; add.u32 %x, %x, %y;";

std::string kinds(const std::string& body, const Options& options = {}) {
  std::map<std::string, int> counts;
  const RewrittenKernel kernel = rewritten(body, options).value();
  // Holds are tested in meetings_test.cpp.
  for (const Safepoint& safepoint : kernel.manifest.safepoints) {
    if (safepoint.kind != "meeting") ++counts[safepoint.kind];
  }
  std::string text;
  for (const auto& [kind, count] : counts)
    text += (text.empty() ? "" : " ") + kind + "=" + std::to_string(count);
  return text;
}

std::string constant_loop(const std::string& start, const std::string& step, const std::string& test) {
  return "mov.u32 %i, " + start + "; Loop: " + kWork + step + test + "@%p bra Loop;";
}

TEST(Safepoints, OnlyLoopsThatMayRunLongArePolled) {
  EXPECT_EQ(kinds(kWork), "");
  EXPECT_EQ(kinds(counted(kWork)), "loop=1");
  EXPECT_EQ(kinds(constant_loop("0", "add.u32 %i, %i, 1;", "setp.ne.u32 %p, %i, 100;")), "");
  EXPECT_EQ(kinds(constant_loop("512", "shr.u32 %i, %i, 1;", "setp.gt.u32 %p, %i, 0;")), "");
  EXPECT_EQ(kinds(constant_loop("0", "add.u32 %i, %i, 1;", "setp.ne.u32 %p, %i, 1000000;")), "loop=1");
  // Steps over its bound.
  EXPECT_EQ(kinds(constant_loop("0", "add.u32 %i, %i, 2;", "setp.ne.u32 %p, %i, 7;")), "loop=1");
  // Few trips, but each may take a millisecond.
  EXPECT_NE(kinds(constant_loop("0", "nanosleep.u32 1000000; add.u32 %i, %i, 1;", "setp.ne.u32 %p, %i, 4;")),
            "");
}

TEST(Safepoints, ALoopIsLeftAloneOnlyIfEveryStartEndsItSoon) {
  const auto from = [](const std::string& before, const std::string& test) {
    return kinds(before + "Loop:" + kWork + test + "@%p bra Loop; Done:");
  };
  const std::string down = "add.s32 %i, %i, -1; setp.ne.s32 %p, %i, 0;";
  const std::string unless_zero = "setp.eq.s32 %q, %i, 0; @%q bra Done;";
  EXPECT_EQ(from("and.b32 %i, %n, 3;" + unless_zero, down), "");
  // Each of these can start at zero, and wrap around.
  EXPECT_EQ(from("and.b32 %i, %n, 3;", down), "loop=1");
  EXPECT_EQ(from("and.b32 %i, %n, 3; setp.eq.s32 %q, %i, 0; @!%q bra Done;", down), "loop=1");
  EXPECT_EQ(from("and.b32 %i, %n, 3; setp.eq.s32 %q, %i, 0; and.b32 %i, %t, 3; @%q bra Done;", down),
            "loop=1");
  EXPECT_EQ(from("and.b32 %i, %n, 3;" + unless_zero + "setp.eq.s32 %q, %t, 5; @%q mov.u32 %i, 0;", down),
            "loop=1");

  EXPECT_EQ(from("mov.u32 %i, %t;", "add.u32 %i, %i, 128; setp.lt.u32 %p, %i, 4096;"), "");
  EXPECT_EQ(from("sub.u32 %i, %t, 1;", "sub.u32 %i, %i, 1; setp.gt.u32 %p, %i, 0;"), "loop=1");
  EXPECT_EQ(from("mov.u32 %i, %ntid.x;", "shr.u32 %i, %i, 1; setp.ne.u32 %p, %i, 0;"), "");
  EXPECT_EQ(from("mov.u32 %i, %n;", "shr.s32 %i, %i, 1; setp.ne.u32 %p, %i, 0;"), "loop=1");

  // Steps of 1 to 8, or of 0 to 7.
  const auto spending = [&](const std::string& step) {
    return from("and.b32 %i, %n, 255;", step + "add.s32 %i, %i, %j; setp.gt.s32 %p, %i, 0;");
  };
  EXPECT_EQ(spending("or.b32 %j, %x, -8;"), "");
  EXPECT_EQ(spending("or.b32 %j, %x, -8; add.s32 %j, %j, 1;"), "loop=1");
  // No lane gets there.
  EXPECT_EQ(from("mov.u32 %i, %laneid; shr.u32 %i, %i, 5;" + unless_zero, down), "");

  const auto modulo_five = [&](const std::string& factor) {
    return from("mul.wide.u32 %w, %n, " + factor +
                    "; shr.u64 %w, %w, 34; cvt.u32.u64 %j, %w; mul.lo.s32 %j, %j, 5; sub.s32 %i, %n, %j;" +
                    unless_zero,
                down);
  };
  EXPECT_EQ(modulo_five("0xCCCCCCCD"), "");
  EXPECT_EQ(modulo_five("0xCCCCCCCE"), "loop=1");
}

TEST(Safepoints, StressPollsEveryLoop) {
  EXPECT_EQ(kinds(constant_loop("0", "add.u32 %i, %i, 1;", "setp.ne.u32 %p, %i, 3;"), {.stress = true}),
            "loop=1");
}

TEST(Safepoints, LongCodeWithoutLoopsIsPolled) {
  EXPECT_EQ(kinds(repeated("ld.global.u32 %y, [%o]; add.u32 %x, %x, %y;", 1100)), "stretch=2");
}

TEST(Safepoints, ManyLoopsThatEachEndBeforeTheirPollArePolledBetween) {
  EXPECT_EQ(kinds(repeated("{" + counted(kWork) + "}", 13)), "loop=13 stretch=3");
  // The last few instructions of a thread get no poll.
  EXPECT_EQ(kinds(repeated("{" + counted(kWork) + "}", 12)), "loop=12 stretch=2");
}

std::string inside_branches(std::string nest, int depth) {
  for (int level = 0; level < depth; ++level) {
    const std::string label = "L" + std::to_string(level);
    nest = "setp.eq.u32 %q, %t, " + std::to_string(level) + "; @%q bra " + label + ";" + nest + label + ":" +
           kWork;
  }
  return nest;
}

TEST(Safepoints, BranchesNestUpToALimit) {
  EXPECT_EQ(kinds(inside_branches(counted(kWork), 990)), "loop=1");
  EXPECT_EQ(rewritten(inside_branches(counted(kWork), 1010)).error().code, "too-large");
}

TEST(Safepoints, BarriersThatSplitAWarpAreGuardedEvenWithNoLoop) {
  EXPECT_EQ(kinds("setp.lt.u32 %q, %t, 7; @%q bra Low; barrier.sync 0; bra Met; Low: barrier.sync 0; Met: "
                  "st.global.u32 [%o], %t;"),
            "barrier=2");
  EXPECT_EQ(kinds("barrier.sync 0; st.global.u32 [%o], %t; barrier.sync 0;"), "");
}

TEST(Safepoints, OnlyABarrierThatASuspendedThreadCouldMissIsGuarded) {
  EXPECT_EQ(kinds(counted(kDivergentLoop + repeated("bar.sync 0;", 2))), "barrier=1 loop=2");
  // A block that reaches every poll together suspends together, even if some threads have left.
  EXPECT_EQ(kinds(counted(std::string("bar.sync 0;") + kWork + "bar.sync 0;")), "loop=1");
  EXPECT_EQ(kinds("setp.lt.u32 %q, %t, 40; @%q bra Stay; st.global.u32 [%o], %t; ret; Stay:" +
                  counted("bar.sync 0;")),
            "loop=1");
  EXPECT_EQ(kinds("bar.sync 0;" + counted(kWork)), "loop=1");
}

TEST(Safepoints, CollectivesAreGuardedOnlyWhereLanesSuspendApart) {
  EXPECT_EQ(kinds(counted(kShuffle)), "loop=1");
  EXPECT_EQ(kinds(kDivergentLoop + repeated(kShuffle, 5)), "collective=1 loop=1");
  // Lanes in the branch may pair with either of the others.
  EXPECT_EQ(kinds(std::string(kDivergentLoop) + "setp.eq.u32 %q, %t, 0; @%q bra Skip;" + kShuffle +
                  "Skip:" + repeated(kShuffle, 2)),
            "collective=3 loop=1");
  // Not if their mask is another.
  EXPECT_EQ(kinds(std::string(kDivergentLoop) + "setp.gt.u32 %q, %t, 15; @%q bra Skip;" +
                  repeated("shfl.sync.bfly.b32 %x, %x, 1, 31, 0xFFFF;", 2) + "Skip:" + repeated(kShuffle, 2)),
            "collective=2 loop=1");
}

TEST(Safepoints, ParametersAndAddressesAreRecomputedRatherThanSaved) {
  // Only %x and %i change.
  EXPECT_EQ(rewritten("mad.lo.u32 %y, %t, %n, 5;" + counted("mad.lo.u32 %x, %x, %y, %i;"))
                .value()
                .manifest.thread_bytes,
            8U);
  EXPECT_EQ(
      rewritten(
          ".reg .b64 %all, %field; mov.b64 %all, out; add.s64 %field, %all, 4; ld.param.u32 %y, [%field];" +
          counted("mad.lo.u32 %x, %x, %y, %i;"))
          .value()
          .manifest.thread_bytes,
      8U);
}

TEST(Safepoints, AFunctionCalledFromEverywhereIsNotCopiedEverywhere) {
  std::string functions =
      ".func f0() { .reg .b32 %c; .reg .pred %p; L: mov.u32 %c, %globaltimer_lo; setp.ne.u32 %p, %c, 0; @%p "
      "bra L; ret; }";
  for (int level = 1; level <= 30; ++level) {
    functions += ".func f" + std::to_string(level) + "() {" +
                 repeated("call f" + std::to_string(level - 1) + ";", 2) + "ret; }";
  }
  const auto kernel = rewritten("call f30;", {}, functions);
  ASSERT_TRUE(kernel) << kernel.error().reason;
  EXPECT_FALSE(kernel->manifest.safepoints.empty());
}

TEST(Refusals, NameTheCauseAndItsLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"frobnicate.b32 %x, %x;", "unknown-instruction"},
      {"mov.u32 %x, %envreg7;", "unknown-instruction"},
      {"mov.u32 %x, %cluster_ctarank;", "clusters"},
      {"barrier.cluster.arrive;", "clusters"},
      {"mbarrier.init.shared.b64 [%x], 1;", "mbarrier"},
      {"cp.async.bulk.commit_group;", "bulk-copy"},
      {"wgmma.fence.sync.aligned;", "wgmma"},
      {"tcgen05.fence::before_thread_sync;", "tensor-memory"},
      {"alloca.u64 %w, 16;", "dynamic-stack"},
      {"mov.u64 %w, %gridid;", "grid-id"},
      {"add.u32 %x;", "malformed"},
  };
  for (const auto& [body, code] : cases) {
    const auto kernel = rewritten(body);
    ASSERT_FALSE(kernel) << body;
    EXPECT_EQ(kernel.error().code, code);
    EXPECT_EQ(kernel.error().line, 12U) << body;
    EXPECT_FALSE(kernel.error().cure.empty());
  }
}

TEST(Refusals, CoverWhatTheKernelCalls) {
  EXPECT_EQ(rewritten("call elsewhere;", {}, ".extern .func elsewhere();").error().code, "external-function");
  EXPECT_EQ(rewritten("call cudaLaunchDevice;", {}, ".extern .func cudaLaunchDevice();").error().code,
            "dynamic-parallelism");
  EXPECT_EQ(rewritten("call f;", {}, ".func f() { frobnicate; ret; }").error().code, "unknown-instruction");
  EXPECT_TRUE(rewritten(kWork, {}, ".func unreached() { frobnicate; ret; }"));
}

TEST(Refusals, ComeQuicklyBeyondTheLimits) {
  std::string nest;
  for (int level = 0; level < 300; ++level) {
    const std::string label = "L" + std::to_string(level);
    nest = label + ": add.u32 %x, %x, 1;" + nest + "setp.lt.u32 %p, %x, %n; @%p bra " + label + ";";
  }
  EXPECT_EQ(rewritten(nest).error().code, "too-large");
  const ptx::Module wide =
      ptx::parse(".version 7.0\n.target sm_70\n.address_size 64\n.entry k(.param .b8 all[4300]) { ret; }")
          .value();
  EXPECT_EQ(differential::rewrite_verified(wide, "k").error().code, "parameter-space");
}

TEST(Refusals, CoverTheAddressOfAnOverAlignedParameter) {
  const ptx::Module module = ptx::parse(
                                 ".version 8.3\n.target sm_90\n.address_size 64\n.entry k(.param .align 64 "
                                 ".b8 s[64]) { .reg .b64 %a; cvta.param.u64 %a, s; ret; }")
                                 .value();
  EXPECT_EQ(differential::rewrite_verified(module, "k").error().code, "parameter-alignment");
}

TEST(Tailoring, FixesTheBlockOnlyWhereNoRoundingCouldChange) {
  const auto fixes = [](const std::string& body) {
    return mentions(rewritten(body, {.tailoring = {.block = {64, 2, 1}}}).value(), ".reqntid 64, 2, 1");
  };
  EXPECT_TRUE(fixes(counted(kWork)));
  EXPECT_TRUE(fixes(counted("fma.rn.f32 %s, %f, %f, %s;")));
  EXPECT_FALSE(fixes(counted("mul.f32 %m, %f, %s; add.f32 %s, %m, %f;")));
  EXPECT_FALSE(fixes(counted("rcp.approx.f32 %s, %f;")));
}

TEST(Tailoring, CopiesOnlyABodyWithAGuardedCollectiveInALoop) {
  const auto growth = [](const std::string& body) {
    return ptx::print(rewritten(body, {.tailoring = {.copies_body = true}}).value().module).size() -
           ptx::print(rewritten(body).value().module).size();
  };
  EXPECT_EQ(growth(counted(kWork)), 0U);
  EXPECT_EQ(growth(std::string(kDivergentLoop) + kShuffle), 0U);
  EXPECT_GT(growth(counted(std::string(kDivergentLoop) + kShuffle)), 0U);
}

TEST(Manifest, SaysWhetherThreadsMayQueueForOneAddress) {
  EXPECT_FALSE(rewritten(kWork).value().manifest.may_contend);
  EXPECT_FALSE(rewritten("red.shared.add.u32 [s], 1;", {}, ".shared .u32 s;").value().manifest.may_contend);
  EXPECT_TRUE(rewritten("red.global.add.u32 [%o], 1;").value().manifest.may_contend);
}

TEST(BoundedThreads, CountWhatACallThroughAPointerMayCost) {
  const auto bounded = [](int atomics) {
    const std::string callee = ".func f() { .reg .b64 %z; mov.u64 %z, 0;" +
                               repeated("red.global.add.u32 [%z], 1;", atomics) + "ret; }";
    const std::string call = "mov.u64 %w, f; Any: .callprototype ()_ (); call %w, (), Any;";
    return has_bounded_threads(ptx::parse(kernel_text(call, callee)).value(), "k");
  };
  EXPECT_TRUE(bounded(1));
  EXPECT_FALSE(bounded(100));
}

TEST(BoundedThreads, NeedEveryLoopAndCalleeBounded) {
  const auto bounded = [](const std::string& body, const std::string& before = "") {
    return has_bounded_threads(ptx::parse(kernel_text(body, before)).value(), "k");
  };
  EXPECT_TRUE(bounded("wgmma.fence.sync.aligned;"));
  EXPECT_FALSE(bounded(counted(kWork)));
  EXPECT_FALSE(bounded("call f;", ".func f() { call f; ret; }"));
  EXPECT_FALSE(bounded("call elsewhere;", ".extern .func elsewhere();"));
}

TEST(Manifest, SurvivesJsonAndRejectsDamage) {
  const Manifest manifest = rewritten(counted("ld.const.u32 %y, [c]; red.global.add.u32 [g], %y;"), {},
                                      ".const .u32 c; .global .u32 g;")
                                .value()
                                .manifest;
  const std::string json = to_json(manifest);
  const Manifest read = slicing::manifest_from_json(json).value();
  EXPECT_EQ(to_json(read), json);
  EXPECT_EQ(read.bindings.at(0).name, "g");
  EXPECT_EQ(read.constants.at(0).name, "c");
  EXPECT_FALSE(slicing::manifest_from_json(json.substr(0, json.size() / 2)));
  EXPECT_FALSE(slicing::manifest_from_json(R"({"version": 999})"));
}

}  // namespace
}  // namespace longhaul::rewrite
