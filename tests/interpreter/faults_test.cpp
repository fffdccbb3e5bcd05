#include <gtest/gtest.h>

#include <algorithm>

#include "interpreter/machine.h"

namespace longhaul::interpreter {
namespace {

// The last line of `body` is to blame.
struct Failure {
  FaultKind kind;
  std::string detail;
  std::string body;
  std::string declarations;
};

TEST(Faults, NameTheirKindCauseAndLine) {
  using enum FaultKind;
  const std::string odd = "and.b32 s, tid, 1; setp.eq.u32 p, s, 1;";
  const std::string first_warp = "setp.lt.u32 p, tid, 32;";
  const std::vector<Failure> failures = {
      {OutOfBounds, "read of 4 bytes at global", "\nld.global.u32 r, [spare+16384];"},
      {OutOfBounds, "write of 1 bytes at generic", "st.u8 [out+-1], 0;"},
      {OutOfBounds, "address 0x0", "mov.u64 d, 0;\n\nld.u32 r, [d];"},
      {OutOfBounds, "the block has 8 bytes", ".shared .u32 v[2]; st.shared.u32 [v+8], 0;"},
      {OutOfBounds, "local", ".local .u32 v[2]; ld.local.u32 r, [v+8];"},
      {OutOfBounds, "param", "ld.param.u32 r, [k_out+8];"},
      {OutOfBounds, "const", "ld.const.u32 r, [c+4];", ".const .u32 c;"},
      {OutOfBounds, "write", "cvta.const.u64 d, c; st.u32 [d], 0;", ".const .u32 c;"},
      {OutOfBounds, "global", ".shared .u32 v; cvta.shared.u64 d, v; ld.global.u32 r, [d];"},
      {OutOfBounds, "no texture", "tex.1d.v4.u32.s32 {r, s, t, u}, [out, {tid}];"},
      {OutOfBounds, "malloc", "call free, (out);", ".extern .func free(.reg .b64 x);"},
      {OutOfBounds, "read", "call (d), malloc, (8); st.u32 [d], 1; call free, (d);\nld.u32 r, [d];",
       ".extern .func free(.reg .b64 x); .extern .func (.reg .b64 y) malloc(.reg .b64 x);"},
      {Misaligned, "16 bytes", "ld.v4.u32 {r, s, t, u}, [out+8];"},
      {Misaligned, "write of 8", "atom.add.u64 d, [out+4], 1;"},
      {Trap, "", "\n\ntrap;"},
      {AssertFailed, "f:12: f: Assertion `x` failed",
       "cvta.global.u64 d, x; cvta.global.u64 e, n; call __assertfail, (d, e, 12, e, 1);",
       ".global .b8 x[2] = {120}; .global .b8 n[2] = {102};"
       ".extern .func __assertfail(.reg .b64 a, .reg .b64 b, .reg .b32 c, .reg .b64 d, .reg .b64 e);"},
      {StackOverflow, "raise the stack size", "alloca.u64 d, 100000;"},
      {BadJump, "0x10 is no pointer", "mov.u64 d, go; add.u64 d, d, 8; P: .callprototype _ (); call d, P;",
       ".func go() { ret; }"},
      {BadJump, "index 2", "mov.u32 s, 2; T: .branchtargets A, B; brx.idx s, T; A: exit; B: exit;"},
      {Unsupported, "`frobnicate.b32`", "frobnicate.b32 r, s;"},
      {Unsupported, ".sideways", "add.sideways.u32 r, s, t;"},
      {Unsupported, "too few operands", "shfl.sync.up.b32 r, s;"},
      {Unsupported, "calls missing", "call missing;", ".extern .func missing();"},
      {Unsupported, "elsewhere has no storage", "ld.global.u32 r, [elsewhere];",
       ".extern .global .u32 elsewhere;"},
      {BadSynchronisation, "with and without a reduction",
       first_warp + "@p bar.sync 0; @!p bar.red.popc.u32 r, 0, p;"},
      {BadSynchronisation, "with and without a reduction",
       odd + "@p barrier.sync 0; @!p barrier.red.or.pred q, 0, p;"},
      {BadSynchronisation, "different thread counts", first_warp + "selp.u32 s, 64, 96, p; bar.sync 0, s;"},
      {BadSynchronisation, "multiple of 32", "mov.u32 s, 48; bar.sync 0, s;"},
      {BadSynchronisation, "no barrier 16", "mov.u32 s, 16; bar.sync s;"},
      {BadSynchronisation, "own member mask", "bar.warp.sync 1;"},
      {Deadlock, "at barrier 0", first_warp + "@p bar.sync 0; @!p bar.sync 1;"},
      {Deadlock, "at barrier 2", first_warp + "@!p exit; bar.sync 2, 64;"},
      {Deadlock, "for lanes 0xffffffff", odd + "@p barrier.sync 0; @!p bar.warp.sync -1;"},
      {Deadlock, "for lanes", odd + "@p vote.sync.any.pred q, p, -1; @!p vote.sync.all.pred q, p, -1;"},
      {Deadlock, "for lanes", "setp.eq.u32 p, lane, 0; selp.b32 s, 3, -1, p; bar.warp.sync s;"},
      {TimedOut, "instructions", "\nL: bra L;"},
  };
  for (const Failure& failure : failures) {
    for (const DeviceOptions& options : {DeviceOptions{}, seeded(1)}) {
      const Fault fault = Machine(failure.body, failure.declarations, options).fault(64);
      SCOPED_TRACE(failure.body + "\n" + fault.message());
      EXPECT_EQ(fault.kind, failure.kind);
      EXPECT_NE(fault.detail.find(failure.detail), std::string::npos);
      EXPECT_EQ(fault.line, kFirstBodyLine + std::count(failure.body.begin(), failure.body.end(), '\n'));
    }
  }
}

TEST(Faults, NameTheKernelBlockAndThread) {
  Machine machine(
      "mov.u32 s, %tid.y; mov.u32 t, %ctaid.z; add.u32 s, s, t; add.u32 s, s, tid; setp.eq.u32 p, s, 25; @p "
      "trap; exit;");
  const LaunchResult result = machine.launch({.grid = {1, 1, 3}, .block = {20, 5, 1}});
  ASSERT_FALSE(result);
  EXPECT_EQ(result.error().message(),
            "trap in kernel k, block (0,0,2), thread (19,4,0), PTX line 2: the kernel aborted itself");
}

TEST(Faults, EndlessRecursionOverflowsTheStack) {
  EXPECT_EQ(Machine("call go;", ".func go() { call go; }").fault().kind, FaultKind::StackOverflow);
}

TEST(Faults, AnUnsupportedInstructionIsHarmlessUntilExecuted) {
  EXPECT_EQ(Machine("setp.eq.u32 p, tid, 5; @p frobnicate.b32 r; mov.u32 r, 1;").run(2), Words(2, 1));
}

TEST(Faults, OneEndsTheBlocksThatSpinOnOtherWorkers) {
  Machine machine("mov.u32 s, 0; L: add.u32 s, s, block; setp.lt.u32 p, s, 300000; @p bra L; trap;", {},
                  {.worker_threads = 3});
  const LaunchResult result = machine.launch({.grid = {4, 1, 1}});
  ASSERT_FALSE(result);
  EXPECT_EQ(result.error().kind, FaultKind::Trap);
}

TEST(Faults, TheWatchdogAndTheStopFlagEndALaunch) {
  Machine machine("L: bra L;", {}, {.clock = ClockKind::Virtual});
  const std::uint64_t start = machine.device.now();
  EXPECT_EQ(machine.launch({.time_limit = std::chrono::microseconds(100)}).error().kind, FaultKind::TimedOut);
  EXPECT_NEAR(static_cast<double>(machine.device.now() - start), 105'000, 5'000);
  const std::atomic<bool> stop = true;
  EXPECT_EQ(machine.launch({.stop = &stop}).error().kind, FaultKind::Stopped);
}

TEST(Faults, ABadLaunchRunsNothing) {
  Machine machine("mov.u32 r, 1;");
  for (const Launch& launch :
       {Launch{.grid = {0, 1, 1}}, Launch{.grid = {1, 65536, 1}}, Launch{.block = {33, 32, 1}},
        Launch{.block = {1, 1, 65}}, Launch{.dynamic_shared_bytes = 300'000}}) {
    EXPECT_EQ(machine.launch(launch).error().kind, FaultKind::InvalidLaunch);
  }
  EXPECT_EQ(machine.device.launch(*machine.module->kernel("k"), {}).error().message(),
            "invalid launch of kernel k: it has 8 bytes of parameters, but got 0");
  EXPECT_EQ(machine.results()[0], 0U);
}

}  // namespace
}  // namespace longhaul::interpreter
