// Where holds go, what they cost, and which warp-synchronous kernels are refused. The differential tests run
// them, and tests/convergence reads their machine code.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "rewrite/convergence/wait_function.h"
#include "rewrite/ir/extract.h"
#include "rewrite/kernels.h"

namespace longhaul::rewrite {
namespace {

constexpr const char* kActiveLanes = "activemask.b32 %y; add.u32 %x, %x, %y;";
constexpr const char* kExchange = "st.volatile.global.u32 [%o+8], %x; ld.volatile.global.u32 %y, [%o+12];";
constexpr const char* kPrint =
    "{ .param .b64 a; .param .b64 b; .param .b32 r; st.param.b64 [a], %o; st.param.b64 [b], %o; call "
    "(r), vprintf, (a, b); }";
constexpr const char* kDeclarePrint =
    ".extern .func (.param .b32 status) vprintf(.param .b64 format, .param .b64 values);";
constexpr const char* kAtomic = "atom.global.add.u32 %y, [%o], 1;";
constexpr const char* kSpin = "ld.volatile.global.u32 %x, [%o];";
constexpr const char* kStep = "mad.lo.u32 %x, %x, 33, 1;";

// Each lane leaves this loop after a number of trips of its own.
std::string uneven_loop(const std::string& label, const std::string& body = kStep) {
  return label + ":" + body + "setp.lt.u32 %q, %x, %n; @%q bra " + label + ";";
}

std::ptrdiff_t holds(const std::string& body) {
  return std::ranges::count(rewritten(body).value().manifest.safepoints, "meeting", &Safepoint::kind);
}

std::string refusal(const std::string& body, const Options& options = {}, const std::string& before = "") {
  const auto kernel = rewritten(body, options, before);
  return kernel ? "" : kernel.error().code;
}

TEST(Holds, FollowEachPlaceWhereLanesWaitForOthersThatMaySuspend) {
  EXPECT_EQ(holds(uneven_loop("A") + kActiveLanes), 1);
  EXPECT_EQ(holds(uneven_loop("A") + kActiveLanes + uneven_loop("B") + kActiveLanes), 2);
  EXPECT_EQ(holds("setp.lt.u32 %q, %t, 7; @%q bra Met;" + counted(kStep) + "Met:" + kActiveLanes), 1);
}

TEST(Holds, AreLeftOutWhereNoLaneWaitsForOneThatMaySuspend) {
  EXPECT_EQ(holds(counted(kStep) + kActiveLanes), 0);
  const std::string short_branch = std::string("setp.lt.u32 %q, %t, 7; @%q bra Met;") + kActiveLanes + "Met:";
  EXPECT_EQ(holds(uneven_loop("A") + kActiveLanes + short_branch + kActiveLanes), 1);
  EXPECT_EQ(holds(uneven_loop("A") + "ret;"), 0);
}

TEST(Holds, AreLeftOutInsideALoopThatDoesOnlyPrivateWorkAndWhoseExitIsHeld) {
  const auto nest = [](const std::string& after_inner) {
    return "mov.u32 %j, %t; Outer: mov.u32 %x, %j;" + uneven_loop("A") + after_inner +
           "add.u32 %j, %j, %x; setp.lt.u32 %p, %j, %n; @%p bra Outer;";
  };
  EXPECT_EQ(holds(nest("")), 1);
  EXPECT_EQ(holds(nest("st.global.u32 [%o], %x;")), 2);
  // Here all lanes make the same number of outer trips, so nothing would gather them afterwards.
  EXPECT_EQ(holds(counted(uneven_loop("A"))), 1);
}

TEST(Holds, AreLeftOutAfterASpinThatYieldsInEveryTrip) {
  EXPECT_EQ(holds(uneven_loop("A", kSpin) + kActiveLanes), 0);
  const std::string sometimes = std::string("setp.eq.u32 %p, %x, 5; @%p bra Skip;") + kSpin + "Skip:" + kStep;
  EXPECT_EQ(holds(uneven_loop("A", sometimes) + kActiveLanes), 1);
  EXPECT_EQ(holds("setp.lt.u32 %p, %t, 7; @%p bra Met;" + uneven_loop("A") + kSpin + uneven_loop("B", kSpin) +
                  "Met:" + kActiveLanes),
            2);
}

TEST(Holds, MayBlockOnlyIfALaneCanWaitForAnother) {
  const auto may_block = [](const std::string& body) {
    return rewritten(body).value().manifest.holds_may_block;
  };
  EXPECT_FALSE(may_block(uneven_loop("A") + kActiveLanes));
  EXPECT_TRUE(may_block(uneven_loop("A", kSpin) + uneven_loop("B") + kActiveLanes));
}

TEST(Meetings, AReturnAroundOneForbidsBatches) {
  const auto can_batch = [](const std::string& body) { return rewritten(body).value().manifest.can_batch; };
  EXPECT_TRUE(can_batch(uneven_loop("A")));
  EXPECT_FALSE(can_batch(uneven_loop("A", std::string(kStep) + "setp.eq.u32 %p, %x, 5; @%p ret;")));
}

TEST(Meetings, CodeGrowsInProportionToTheSafepoints) {
  const auto size = [](int loops) {
    std::string body;
    for (int loop = 0; loop < loops; ++loop) body += uneven_loop("L" + std::to_string(loop)) + kActiveLanes;
    const std::string text = ptx::print(rewritten(body).value().module);
    return std::ranges::count(text, ';');
  };
  const auto first_forty = size(41) - size(1);
  EXPECT_LT(size(161) - size(1), 4 * first_forty * 11 / 10);
}

bool waits_with_mask(const std::string& body, const Options& options = {}) {
  return mentions(rewritten(body, options).value(), "%lanemask_eq");
}

TEST(MaskedWaits, FollowALoopThatYieldsOnlyAfterTheRewrite) {
  const std::string counts = std::string(kStep) + kAtomic;
  EXPECT_TRUE(waits_with_mask(uneven_loop("A", counts)));
  EXPECT_TRUE(
      waits_with_mask(uneven_loop("A", counts + "activemask.b32 %j; shfl.sync.bfly.b32 %y, %y, 1, 31, %j;")));
  EXPECT_FALSE(waits_with_mask(uneven_loop("A")));
  EXPECT_FALSE(waits_with_mask(uneven_loop("A", counts), {.lockstep = true}));
}

TEST(MaskedWaits, NeverFollowCodeThatMayNeedTheWaitingLanes) {
  for (const char* use : {
           "add.u32 %x, %x, %y;",
           "setp.eq.u32 %p, %y, 0; @%p bra Skip; mov.u32 %x, 0; Skip:",
           "setp.eq.u32 %p, %y, 0; @%p ret;",
           "{ .local .u32 kept; st.local.u32 [kept], %y; ld.local.u32 %x, [kept]; }",
           "membar.gl; ld.global.u32 %x, [%o];",
           "shfl.sync.bfly.b32 %y, %y, 1, 31, -1;",
           "barrier.sync 0;",
       }) {
    EXPECT_FALSE(waits_with_mask(uneven_loop("A", std::string(kStep) + kAtomic + use))) << use;
  }
}

TEST(MaskedWaits, NeverFollowALoopThatSpinsThroughMemory) {
  const std::string relays = std::string(kAtomic) + "st.global.u32 [%o+4], %y; ld.global.u32 %x, [%o+4];";
  EXPECT_FALSE(waits_with_mask(uneven_loop("A", relays)));
  EXPECT_FALSE(
      waits_with_mask(uneven_loop("A", std::string(kAtomic) + "add.cc.u32 %y, %y, -1; addc.u32 %x, 0, 0;")));
  EXPECT_FALSE(
      waits_with_mask(uneven_loop("A", "ld.acquire.gpu.global.u32 %y, [%o]; ld.global.u32 %x, [%o+4];")));
}

TEST(MaskedWaits, NeverFollowALoopThatSpinsThroughACall) {
  const auto waits = [](const std::string& callee) {
    const std::string function =
        ".global .u32 lock; .func (.reg .b32 %r) f(.reg .b32 %a) {" + callee + "ret; }";
    return mentions(rewritten(uneven_loop("A", "call (%x), f, (%x);") + kActiveLanes, {}, function).value(),
                    "%lanemask_eq");
  };
  EXPECT_TRUE(waits("mad.lo.u32 %r, %a, 33, 1;"));
  EXPECT_FALSE(waits("atom.global.cas.b32 %r, [lock], 0, 1;"));
}

// Some lanes run a loop, and some of those then run `before_jump` and jump past `code`.
std::string jumps_past(const std::string& code, const std::string& before_jump = "") {
  return "setp.lt.u32 %p, %t, 7; @%p bra Met;" + uneven_loop("A") + "setp.ne.u32 %p, %x, 9; @%p bra Met;" +
         before_jump + "bra Past; Met:" + code + "Past:" + kActiveLanes;
}

TEST(MaskedWaits, GatherTheLanesThatJumpPastWarpSynchronousCode) {
  const auto waits = [](const std::string& code) {
    const RewrittenKernel kernel = rewritten(jumps_past(code)).value();
    int calls = 0;
    for_each_instruction(kernel.module.functions.back(), [&](const Instruction& each) {
      if (each.opcode == "call" && calls_wait_function(each)) ++calls;
    });
    return calls;
  };
  EXPECT_EQ(waits(kExchange), waits(kStep) + 1);
  EXPECT_EQ(waits("membar.cta;"), waits(kStep) + 1);
}

TEST(MaskedWaits, GatherJumpingLanesAlsoWhereTheOnlyPollComesLater) {
  const auto blocks = [](const std::string& code) {
    const std::string body = "setp.lt.u32 %p, %t, 7; @%p bra Met;" + std::string(kStep) +
                             "setp.eq.u32 %p, %x, 9; @%p bra Past; Met:" + code + uneven_loop("A") +
                             "Past:" + kActiveLanes;
    return rewritten(body).value().module.functions.back().blocks.size();
  };
  EXPECT_GT(blocks(kExchange), blocks("st.global.u32 [%o+8], %x; ld.global.u32 %y, [%o+12];"));
}

TEST(MaskedWaits, ThatMayFailTrapOnlyInWarpSynchronousCode) {
  const auto traps = [](const std::string& code) {
    const RewrittenKernel kernel =
        rewritten(uneven_loop("A", std::string(kStep) + kAtomic) + code + kPrint, {}, kDeclarePrint).value();
    bool found = false;
    for_each_instruction(*kernel.module.function("__longhaul_wait_k"),
                         [&](const Instruction& each) { found = found || each.opcode == "trap"; });
    return found;
  };
  const std::string bump =
      "{ .reg .b32 c, d; ld.volatile.global.u32 c, [%o]; add.u32 d, c, 1; st.volatile.global.u32 [%o], d;";
  EXPECT_FALSE(traps(""));
  EXPECT_FALSE(traps(bump + "}"));
  EXPECT_TRUE(traps(bump + "mov.u32 %x, c; }"));
  EXPECT_TRUE(traps(kExchange));
}

TEST(WarpSynchronous, IsRefusedWhereItsWaitsMayRunOutOfBarrierRegisters) {
  const auto nest = [](int depth, const std::string& code) {
    std::string body = uneven_loop("A") + code;
    for (int level = 0; level < depth; ++level) {
      const std::string label = "Met" + std::to_string(level);
      body = fmt::format("setp.eq.u32 %p, %t, {0}; @%p bra {1}; {2} {1}: {3}", level, label, body, code);
    }
    return body;
  };
  EXPECT_EQ(refusal(nest(4, kExchange) + kPrint, {}, kDeclarePrint), "");
  EXPECT_EQ(refusal(nest(12, kExchange) + kPrint, {}, kDeclarePrint), "warp-synchronous");
  EXPECT_EQ(refusal(nest(12, kExchange)), "");
  EXPECT_EQ(refusal(nest(12, kAtomic) + kPrint, {}, kDeclarePrint), "");
}

TEST(WarpSynchronous, IsRefusedAfterALoopThatMaySpinThroughAPlainLoad) {
  const std::string doubtful =
      uneven_loop("A", std::string(kAtomic) + "membar.gl; ld.global.u32 %x, [%o+4];");
  EXPECT_EQ(refusal(doubtful + kExchange), "warp-synchronous");
  EXPECT_EQ(refusal(doubtful + kStep), "");
  EXPECT_EQ(refusal(doubtful + "bar.sync 0;" + counted(kExchange)), "");
  EXPECT_EQ(refusal(uneven_loop("A", kSpin) + kExchange), "");
}

TEST(MaskedWaits, FollowALoopThatReusesARegisterForAnAtomicAndForItsTest) {
  EXPECT_TRUE(waits_with_mask(uneven_loop(
      "A", std::string(kStep) + kAtomic + "setp.eq.u32 %q, %y, 0; @%q st.global.u32 [%o+4], 1;")));
}

TEST(ActiveMasks, AreRefusedWhereSomeLanesJumpPast) {
  const auto after_two_exits = [](const std::string& code) {
    return uneven_loop("A", std::string(kStep) + "setp.eq.u32 %p, %x, 5; @%p bra Past;") + code +
           "Past:" + kActiveLanes;
  };
  EXPECT_EQ(refusal(jumps_past(kActiveLanes)), "warp-synchronous");
  EXPECT_EQ(refusal(after_two_exits(kActiveLanes)), "warp-synchronous");
  EXPECT_EQ(refusal(after_two_exits(kExchange)), "");
  EXPECT_EQ(refusal(after_two_exits(kStep)), "");
}

TEST(ActiveMasks, MayAggregateAnAtomicAnywhere) {
  const std::string counts = "{ .reg .b32 m, c; activemask.b32 m; popc.b32 c, m;";
  EXPECT_EQ(refusal(jumps_past(counts + "atom.global.add.u32 %y, [%o], c; }")), "");
  EXPECT_EQ(refusal(jumps_past(counts + "st.global.u32 [%o], c; }")), "warp-synchronous");
}

TEST(ActiveMasks, AreRefusedAfterALoopThatMayYieldInTheOriginal) {
  const std::string counts = uneven_loop("A", std::string(kStep) + kAtomic);
  EXPECT_EQ(refusal(counts + kActiveLanes + kPrint, {}, kDeclarePrint), "warp-synchronous");
  EXPECT_EQ(refusal(counts + kActiveLanes + "div.rn.f32 %a, %f, %f;"), "warp-synchronous");
  EXPECT_EQ(refusal(counts + kActiveLanes + "rem.u32 %x, %x, %n;"), "");
  EXPECT_EQ(refusal(kActiveLanes + counts + kPrint, {}, kDeclarePrint), "");
}

TEST(WarpSynchronous, IsRefusedWhereLanesThatJumpPastItMayWaitForOthers) {
  const std::string shuffle = "shfl.sync.bfly.b32 %x, %x, 1, 31, %n;";
  EXPECT_EQ(refusal(jumps_past(kExchange, shuffle)), "warp-synchronous");
  EXPECT_EQ(refusal(jumps_past(kStep, shuffle)), "");
  EXPECT_EQ(refusal("setp.lt.u32 %p, %t, 7; @%p bra Met;" + uneven_loop("A") + shuffle +
                    "setp.eq.u32 %p, %x, 9; @%p bra Past; Met:" + kExchange + "Past:" + kActiveLanes),
            "warp-synchronous");
  EXPECT_EQ(refusal(jumps_past(kExchange), {.lockstep = true}), "warp-synchronous");
}

TEST(WarpSynchronous, IsRefusedInsideARecursion) {
  const auto recursion = [](const std::string& code) {
    return ".global .u32 flag; .func f(.reg .b32 %x) { .reg .pred %p; .reg .b32 %y;" + code +
           "setp.lt.u32 %p, %x, 2; @%p ret; shr.u32 %y, %x, 1; call f, (%y); call f, (%y); ret; }";
  };
  EXPECT_EQ(refusal("call f, (%n);", {}, recursion(kActiveLanes)), "warp-synchronous");
  EXPECT_EQ(refusal(std::string("call f, (%n);") + kActiveLanes, {}, recursion(kStep)), "");
  const std::string reads = "ld.volatile.u32 %y, [flag];";
  EXPECT_EQ(refusal("call f, (%n);", {}, recursion(reads + "st.volatile.u32 [flag], 1;")), "");
  EXPECT_EQ(refusal("call f, (%n);", {}, recursion(reads + "st.volatile.u32 [flag], %x;")),
            "warp-synchronous");
  EXPECT_EQ(refusal("call f, (%n);", {}, recursion("bar.sync 0;")), "");
  EXPECT_EQ(refusal("call f, (%n);", {.lockstep = true}, recursion("bar.sync 0;")), "warp-synchronous");
}

TEST(WarpSynchronous, IsRefusedInsideALoopWithSeveralEntries) {
  const auto entered_twice = [](const std::string& code) {
    return "setp.lt.u32 %p, %t, 32; @%p bra Middle;" + uneven_loop("A", code + "Middle:" + kStep);
  };
  EXPECT_EQ(refusal(entered_twice(kActiveLanes)), "warp-synchronous");
  EXPECT_EQ(refusal(entered_twice(kStep)), "");
  // The volatile loads that stand in for this barrier are not the program's.
  EXPECT_EQ(refusal(entered_twice("bar.sync 1, 64;")), "");
}

TEST(WarpSynchronous, BeforeVoltaIsRefusedAfterOneOfSeveralExitsOfASpin) {
  const std::string body =
      uneven_loop("A", "ld.volatile.global.u32 %x, [%o]; setp.eq.u32 %p, %x, 1; @%p bra Met;") +
      kActiveLanes + "Met:" + kActiveLanes;
  EXPECT_EQ(refusal(body), "");
  EXPECT_EQ(refusal(body, {.lockstep = true}), "warp-synchronous");
}

}  // namespace
}  // namespace longhaul::rewrite
