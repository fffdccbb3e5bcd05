#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <thread>

#include "interpreter/machine.h"

namespace longhaul::interpreter {
namespace {

struct Rule {
  std::string name;
  std::uint32_t threads;
  std::string body;
  std::uint32_t (*expected)(std::uint32_t id);
  std::uint32_t blocks = 1;
};

void expect_under_every_schedule(std::initializer_list<Rule> rules) {
  for (const Rule& rule : rules) {
    Words expected;
    for (std::uint32_t id = 0; id < rule.threads * rule.blocks; ++id) expected.push_back(rule.expected(id));
    for (const DeviceOptions& options : every_schedule()) {
      SCOPED_TRACE(fmt::format("{}, seed {}", rule.name, options.seed.value_or(0)));
      ASSERT_EQ(Machine(rule.body, {}, options).run(rule.threads, rule.blocks), expected);
    }
  }
}

// Each thread waits for its turn, highest first, and reports how many went before it.
std::string take_turns(std::uint32_t threads, const std::string& pause = {}) {
  return fmt::format(
      "sub.u32 s, {}, id; WAIT: {} ld.volatile.u32 r, [spare]; setp.ne.u32 p, r, s; @p bra WAIT;"
      "add.u32 t, r, 1; st.volatile.u32 [spare], t;",
      threads - 1, pause);
}

using U = std::uint32_t;

TEST(Scheduling, SpinningThreadsLetOthersRun) {
  expect_under_every_schedule({
      {"lanes and warps", 70, take_turns(70), [](U id) { return 69 - id; }},
      {"blocks", 2, take_turns(12), [](U id) { return 11 - id; }, 6},
      {"with nanosleep", 4, take_turns(8, "nanosleep.u32 100;"), [](U id) { return 7 - id; }, 2},
      {"on a plain load", 3,
       ".shared .u32 v; st.shared.u32 [v], 2; bar.sync 0; L: ld.shared.u32 r, [v]; setp.ne.u32 p, r, tid; @p "
       "bra L;"
       "sub.u32 s, r, 1; st.shared.u32 [v], s;",
       [](U id) { return id; }},
      {"a lock", 40,
       "L: atom.cas.acquire.gpu.b32 s, [spare], 0, 1; setp.ne.u32 p, s, 0; @p bra L;"
       "ld.u32 s, [spare+4]; add.u32 s, s, 1; st.u32 [spare+4], s; st.release.gpu.u32 [spare], 0;"
       "W: ld.volatile.u32 r, [spare+4]; setp.ne.u32 p, r, 120; @p bra W;",
       [](U) { return 120U; }, 3},
  });
}

TEST(Scheduling, Barriers) {
  const std::string slot = ".shared .u32 v[128]; mov.u32 u, v; mad.lo.u32 s, tid, 4, u;";
  expect_under_every_schedule({
      {"orders memory", 128,
       slot + "st.shared.u32 [s], id; bar.sync 0; xor.b32 t, tid, 127; mad.lo.u32 t, t, 4, u; ld.shared.u32 "
              "r, [t];",
       [](U id) { return id ^ 127; }, 2},
      {"meets at different instructions", 64,
       slot + "and.b32 t, tid, 1; setp.eq.u32 p, t, 0; @p bra E; st.shared.u32 [s], 5; barrier.sync 3; bra D;"
              "E: st.shared.u32 [s], 6; barrier.sync 3; D: xor.b32 t, tid, 33; mad.lo.u32 t, t, 4, u; "
              "ld.shared.u32 r, [t];",
       [](U id) { return 5 + id % 2; }},
      {"is released by exits and counts only arrivals", 100,
       "setp.lt.u32 p, tid, 37; @p bra B; mov.u32 s, 0; L: add.u32 s, s, 1; setp.lt.u32 q, s, tid; @q bra L; "
       "exit;"
       "B: barrier.red.popc.u32 r, 0, p;",
       [](U id) { return id < 37 ? 37U : 0; }},
      {"and ignores exited threads", 64,
       "setp.ge.u32 p, tid, 40; @p exit; barrier.red.and.pred q, 15, !p; selp.u32 r, 1, 2, q;",
       [](U id) { return id < 40 ? 1U : 0; }},
      {"or", 64, "setp.eq.u32 p, id, 63; bar.red.or.pred p, 0, p; selp.u32 r, 1, 2, p;",
       [](U id) { return id < 64 ? 1U : 2; }, 2},
      {"counted barriers are separate", 128,
       "shr.u32 s, tid, 6; setp.lt.u32 p, tid, 70; bar.red.popc.u32 r, s, 64, p;",
       [](U id) { return id < 64 ? 64U : 6; }},
      {"a partial warp counts as whole", 40, "setp.eq.u32 p, 0, 0; bar.red.popc.u32 r, 1, 64, p;",
       [](U) { return 40U; }},
      {"arrive does not wait", 64,
       slot + "setp.lt.u32 p, tid, 32; @p bra P; bar.sync 1, 64; ld.shared.u32 r, [s+-128]; bar.arrive 2, "
              "64; bra D;"
              "P: st.shared.u32 [s], tid; bar.arrive 1, 64; bar.sync 2, 64; mov.u32 r, 99; D:",
       [](U id) { return id < 32 ? 99 : id - 32; }},
  });
}

TEST(Scheduling, Collectives) {
  const std::string odd = "and.b32 s, tid, 1; setp.eq.u32 p, s, 1;";
  expect_under_every_schedule({
      {"shuffle up", 32, "shfl.sync.up.b32 r|p, tid, 2, 0x1800, -1; @!p mov.u32 r, 99;",
       [](U id) { return id % 8 < 2 ? 99 : id - 2; }},
      {"shuffle down", 32, "shfl.sync.down.b32 r, tid, 3, 0x101F, -1;",
       [](U id) { return id % 16 < 13 ? id + 3 : id; }},
      {"shuffle in place", 64, "mov.u32 r, tid; shfl.sync.bfly.b32 r, r, 5, 31, -1;",
       [](U id) { return id ^ 5; }},
      {"shuffle by index", 32, "shfl.sync.idx.b32 r, tid, 9, 0x181F, -1;",
       [](U id) { return id / 8 * 8 + 1; }},
      {"exited and absent lanes give 0", 20,
       "setp.eq.u32 p, tid, 3; @p exit; add.u32 s, tid, 100; shfl.sync.bfly.b32 r, s, 16, 31, -1;",
       [](U id) { return id % 16 < 3 ? (id ^ 16) + 100 : 0; }},
      {"different instructions pair", 32,
       odd + "@p bra O; shfl.sync.bfly.b32 r, 7, 1, 31, -1; bra D; O: shfl.sync.bfly.b32 t, tid, 1, 31, -1; "
             "mov.u32 r, t; D:",
       [](U id) { return id % 2 == 1 ? 7 : id + 1; }},
      {"either spelling pairs", 32,
       odd + "@p vote.sync.ballot.b32 r, p, -1; @!p vote.ballot.sync.b32 r, p, -1;",
       [](U) { return 0xAAAAAAAA; }},
      {"a ballot waits for a late exit", 32,
       "setp.lt.u32 p, tid, 8; @p bra V; L: sub.u32 tid, tid, 1; setp.ne.u32 q, tid, 0; @q bra L; exit; V: "
       "vote.sync.ballot.b32 r, p, -1;",
       [](U id) { return id < 8 ? 0xFFU : 0; }},
      {"masks are separate", 32, odd + "selp.b32 t, 0xAAAAAAAA, 0x55555555, p; redux.sync.add.u32 r, tid, t;",
       [](U id) { return id % 2 == 1 ? 256U : 240; }},
      {"votes", 32,
       odd + "vote.sync.any.pred q, p, -1; selp.u32 r, 1, 0, q; vote.sync.all.pred q, p, -1; @q add.u32 r, "
             "r, 2;"
             "vote.sync.uni.pred q, !q, -1; @q add.u32 r, r, 4;",
       [](U) { return 5U; }},
      {"signed minimum", 32, "sub.u32 s, tid, 4; redux.sync.min.s32 r, s, -1;", [](U) { return 0xFFFFFFFC; }},
      {"match any", 32, "shr.u32 s, tid, 3; match.any.sync.b32 r, s, -1;",
       [](U id) { return 0xFFU << (id / 8 * 8); }},
      {"match all", 64, "min.u32 s, tid, 32; match.all.sync.b32 r|p, s, -1;",
       [](U id) { return id < 32 ? 0 : ~0U; }},
      {"elect", 32, "elect.sync r|p, -1; @p mov.u32 r, 50;", [](U id) { return id == 0 ? 50U : 0; }},
      {"warp barrier", 32,
       "mad.wide.u32 d, tid, 4, spare; st.u32 [d], tid; bar.warp.sync -1; xor.b64 d, d, 64; ld.u32 r, [d];",
       [](U id) { return id ^ 16; }},
      {"activemask is a mask to meet on", 32,
       "activemask.b32 s; setp.eq.u32 p, 0, 0; vote.sync.ballot.b32 r, p, s; xor.b32 r, r, s;",
       [](U) { return 0U; }},
  });
}

TEST(Scheduling, WarpsReconvergeWhereverTheCodeLies) {
  const std::string body =
      "bra START; JOIN: activemask.b32 r; bra END;"
      "START: mov.u32 s, 0; L: add.u32 s, s, 1; setp.gt.u32 p, s, tid; @p bra JOIN; bra L; END:";
  DeviceOptions unsplit = seeded(3);
  unsplit.split_warps = false;
  EXPECT_EQ(Machine(body).run(32), Words(32, ~0U));
  EXPECT_EQ(Machine(body, {}, unsplit).run(32), Words(32, ~0U));
}

TEST(Scheduling, CollectivesWithoutSyncTakeTheLanesThatAreThere) {
  EXPECT_EQ(Machine("mov.u32 r, 0; setp.ge.u32 p, tid, 2; @p vote.ballot.b32 r, p;").run(4),
            (Words{0, 0, 12, 12}));
  EXPECT_EQ(Machine("shfl.down.b32 r, tid, 1, 31;").run(3), (Words{1, 2, 0}));
}

TEST(Scheduling, ASeedFixesTheScheduleAndThePoison) {
  const auto outcomes = [](const std::string& body) {
    std::set<Words> seen;
    for (std::uint64_t seed = 0; seed < 8; ++seed) {
      const Words first = Machine(body, {}, seeded(seed)).run(96, 4);
      EXPECT_EQ(Machine(body, {}, seeded(seed)).run(96, 4), first);
      seen.insert(first);
    }
    return seen.size();
  };
  EXPECT_EQ(outcomes("atom.add.u32 r, [spare], 1;"), 8U);
  EXPECT_EQ(outcomes("mov.u32 r, %globaltimer_lo;"), 8U);
  EXPECT_GT(outcomes("activemask.b32 r;"), 1U);
  EXPECT_EQ(outcomes(""), 8U);
}

TEST(Scheduling, StateStartsAsPoisonInEachBlockAndLaunch) {
  for (const char* body :
       {"mov.u32 r, s; mov.u32 s, 7;", ".local .u32 v; ld.local.u32 r, [v]; st.local.u32 [v], 7;",
        ".shared .u32 v; ld.shared.u32 r, [v]; st.shared.u32 [v], 7;"}) {
    Machine machine(body, {}, {.max_resident_blocks = 1});
    std::set<std::uint32_t> seen = {0, 7};
    for (int launch = 0; launch < 2; ++launch) {
      for (const std::uint32_t value : machine.run(1, 3)) EXPECT_TRUE(seen.insert(value).second) << body;
    }
  }
}

TEST(Scheduling, BlocksStartInOrderAndOnlySomeAreResident) {
  for (DeviceOptions options : every_schedule()) {
    options.max_resident_blocks = 3;
    const Words finished_before = Machine("atom.add.u32 r, [spare], 1;", {}, options).run(1, 40);
    for (std::uint32_t block = 0; block < 40; ++block) EXPECT_GE(finished_before[block] + 2, block);
    EXPECT_EQ(Machine(take_turns(3), {}, options).run(1, 3), (Words{2, 1, 0}));
    EXPECT_EQ(Machine(take_turns(4), {}, options).fault(1, 4).kind, FaultKind::TimedOut);
  }
}

TEST(Scheduling, LaunchesFromTwoThreadsRunSideBySide) {
  Machine machine(
      "atom.add.u32 s, [spare], 1; L: ld.volatile.u32 r, [spare]; setp.lt.u32 p, r, 2; @p bra L; exit;");
  std::thread other([&] { EXPECT_TRUE(machine.launch()); });
  EXPECT_TRUE(machine.launch());
  other.join();
}

TEST(Scheduling, AtomicsAreAtomicAcrossWorkers) {
  Machine machine(
      "mov.u32 s, 0; L: red.add.u32 [spare], 1; add.u32 s, s, 1; setp.lt.u32 p, s, 2000; @p bra L;", {},
      {.worker_threads = 4});
  machine.run(32, 16);
  EXPECT_EQ(machine.spare()[0], 2000U * 32 * 16);
}

TEST(VirtualClock, CountsInstructionsAndSleep) {
  const auto span_of = [](const std::string& code) {
    return Machine(
               "mov.u64 d, %globaltimer;" + code + "mov.u64 e, %clock64; sub.u64 d, e, d; cvt.u32.u64 r, d;",
               {}, {.clock = ClockKind::Virtual, .virtual_ns_per_instruction = 10})
        .run()[0];
  };
  EXPECT_EQ(span_of(""), 10U);
  EXPECT_EQ(span_of("add.u32 s, tid, 1; add.u32 s, s, 1;"), 30U);
  EXPECT_EQ(span_of("nanosleep.u32 5000;"), 5020U);
}

TEST(VirtualClock, NeverGoesBackAcrossBlocksOrAWrap) {
  DeviceOptions options = seeded(5);
  options.virtual_start_ns = 0xFFFFFF00;
  Machine machine(
      "mov.u32 s, 0; L: ld.volatile.u64 d, [spare]; mov.u64 e, %globaltimer; setp.lt.u64 p, e, d; @p trap;"
      "red.max.u64 [spare], e; add.u32 s, s, 1; setp.lt.u32 p, s, 100; @p bra L; mov.u32 r, %globaltimer_hi;",
      {}, options);
  EXPECT_EQ(machine.run(2, 4), Words(8, 1));
  EXPECT_GT(machine.device.now(), 0x100000000U);
}

}  // namespace
}  // namespace longhaul::interpreter
