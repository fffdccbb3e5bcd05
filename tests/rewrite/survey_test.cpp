#include "slicing/survey.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstring>
#include <set>

#include "interpreter/device.h"
#include "rewrite/kernels.h"

namespace longhaul::rewrite {
namespace {

using namespace std::chrono_literals;

struct Trial {
  std::string name;
  std::string body;
  std::uint32_t count = 0;  // %n, and the first word at `in`.
  std::uint32_t blocks = 1;
  std::uint32_t threads = 1;
  std::chrono::nanoseconds slice = 5us;
  std::string before;
  std::size_t most_slices = 2000;
};

struct Sighting {
  slicing::Survey survey;
  double truth = 0;  // The share of the time, on a clock that counts instructions.
};

std::vector<Sighting> watch(const Trial& trial) {
  interpreter::Device device(
      {.clock = interpreter::ClockKind::Virtual, .seed = 3, .worker_threads = 1, .max_resident_blocks = 4});
  const slicing::JobShape shape = {
      .grid = {trial.blocks, 1, 1}, .block = {trial.threads, 1, 1}, .resident_blocks = 4};
  RewrittenKernel kernel =
      rewritten(trial.body, {.batch = slicing::wants_batch(shape)}, trial.before).value();
  const auto module = device.load(ptx::parse(ptx::print(kernel.module)).value()).value();
  const auto allocate = [&](std::size_t bytes) { return device.memory().allocate(bytes).value(); };
  const std::array<std::uint64_t, 3> parameters = {allocate(4096), allocate(4096), trial.count};
  std::memset(interpreter::host_pointer(parameters[1]), 0, 4096);
  std::memcpy(interpreter::host_pointer(parameters[1]), &trial.count, 4);
  slicing::SlicePlan plan(kernel.manifest, shape, std::as_bytes(std::span(parameters)));
  const std::uint64_t address = allocate(plan.arena_bytes());
  const std::span arena(interpreter::host_pointer(address), plan.arena_bytes());
  std::ranges::fill(arena, std::byte{0xA5});

  std::vector<Sighting> seen;
  double elapsed = 0;
  while (!plan.finished() && seen.size() < trial.most_slices) {
    const slicing::SliceLaunch slice = plan.next(address, trial.slice);
    std::memset(arena.data(), 0, slice.zeroed_bytes);
    const auto ran = device.launch(*module->kernel("k"), {.grid = {slice.blocks, 1, 1},
                                                          .block = shape.block,
                                                          .dynamic_shared_bytes = slice.dynamic_shared_bytes,
                                                          .parameters = slice.parameters});
    elapsed += static_cast<double>(ran.value().elapsed.count());
    EXPECT_TRUE(plan.absorb(arena.first<slicing::kStatusBytes>()));
    std::size_t reads = 0;
    const auto read = [&](std::size_t offset, std::span<std::byte> into) {
      EXPECT_LE(++reads, slicing::kMostSurveyReads);
      std::ranges::copy(arena.subspan(offset, into.size()), into.begin());
      return Result<void>();
    };
    seen.push_back({slicing::survey(plan, read).value(), elapsed});
  }
  for (Sighting& each : seen) each.truth /= elapsed;
  return seen;
}

const std::string kTrip = repeated("mad.lo.u32 %x, %x, 5, 1;", 12);
const std::string kRegisters = ".reg .b32 %u, %v, %k; .reg .b64 %c, %e, %d;";
const std::string kThreadIndex =
    "mov.u32 %u, %ctaid.x; mov.u32 %v, %ntid.x; mad.lo.u32 %k, %u, %v, %t; mov.u32 %u, %nctaid.x;";

// `test` sets %p while the loop goes on.
std::string loop(std::string_view label, std::string_view start, std::string_view body,
                 std::string_view test) {
  return fmt::format("{1} {0}: {2} {3} @%p bra {0};", label, start, body, test);
}

std::string up(std::string_view label, std::string_view counter, std::string_view bound,
               std::string_view body) {
  return loop(label, fmt::format("mov.u32 {}, 0;", counter), body,
              fmt::format("add.u32 {0}, {0}, 1; setp.lt.s32 %p, {0}, {1};", counter, bound));
}

// As nvcc unrolls `for (j = 0; j < n; ++j)`.
std::string unrolled_with_remainder() {
  return "and.b32 %u, %n, 3; sub.u32 %v, %n, %u; setp.lt.u32 %q, %n, 4; @%q bra Rest;" +
         loop("Main", "mov.u32 %j, %v;", repeated(kTrip, 4), "add.s32 %j, %j, -4; setp.ne.s32 %p, %j, 0;") +
         "Rest: setp.eq.u32 %q, %u, 0; @%q bra Done;" +
         loop("Odd", "mov.u32 %j, %u;", kTrip, "add.s32 %j, %j, -1; setp.ne.s32 %p, %j, 0;") + "Done:";
}

std::vector<Trial> counted_forms() {
  const std::string halve =
      loop("Digits", "or.b64 %d, %c, 0x10000;", "shr.u64 %d, %d, 3;", "setp.ne.u64 %p, %d, 0;");
  return {
      {"nest_on_one_thread", up("Outer", "%i", "%n", unrolled_with_remainder()), 103},
      {"many_waves",
       counted(kTrip) + loop("Settle", "or.b32 %y, %x, 1;", "shr.u32 %y, %y, 8;", "setp.ne.u32 %p, %y, 0;"),
       600, 30, 32, 10us},
      {"grid_stride",
       kThreadIndex + "mul.wide.u32 %e, %u, %v; cvt.u64.u32 %w, %n;" +
           loop("Loop", "cvt.u64.u32 %c, %k;", halve, "add.s64 %c, %c, %e; setp.lt.u64 %p, %c, %w;"),
       60'000, 4, 32, 3us},
      {"one_long_trip_of_a_grid_stride",
       kThreadIndex + loop("Outer", "mov.u32 %i, %k;", "add.u32 %i, %i, 64;" + up("Inner", "%j", "%n", kTrip),
                           "setp.lt.u32 %p, %i, 64;"),
       10'000, 2, 32, 10us},
      {"down_to_zero_inclusive",
       loop("Loop", "mov.u32 %i, %n;", kTrip, "sub.u32 %i, %i, 3; setp.ge.s32 %p, %i, 0;"), 40'000},
      {"pointer",
       loop("Loop", "cvta.to.global.u64 %c, %o; mad.wide.u32 %e, %n, 8, %c;", kTrip,
            "add.s64 %c, %c, 8; setp.ne.s64 %p, %e, %c;"),
       12'000},
      {"widened",
       loop("Loop", "mov.u32 %i, 7; cvt.u64.u32 %e, %n;", kTrip,
            "add.u32 %i, %i, 1; cvt.u64.u32 %c, %i; setp.le.u64 %p, %c, %e;"),
       12'000},
      {"tested_first",
       "mov.u32 %i, 0; Loop: setp.ge.u32 %p, %i, %n; @%p bra Done;" + kTrip +
           "add.u32 %i, %i, 1; bra Loop; Done:",
       12'000},
      {"step_and_bound_computed_inside",
       loop("Loop", "mov.u32 %i, %t;",
            kTrip + "mov.u32 %v, %ntid.x; ld.param.u32 %u, [count]; shl.b32 %k, %u, 1;",
            "add.u32 %i, %v, %i; setp.gt.u32 %p, %k, %i;"),
       12'000, 1, 2},
      {"start_from_memory",
       loop("Loop", "ld.param.u64 %c, [in]; ld.global.u32 %i, [%c];", kTrip,
            "add.s32 %i, %i, -1; setp.ne.s32 %p, %i, 0;"),
       12'000},
      {"bound_loaded_each_trip",
       "ld.param.u64 %c, [in];" + up("Loop", "%i", "%u", kTrip + "ld.global.u32 %u, [%c];"), 12'000},
      {"unrolled_with_remainder", unrolled_with_remainder(), 20'003},
      {"sequence",
       "shr.u32 %k, %n, 1;" + up("First", "%i", "%n", kTrip) + up("Second", "%i", "%k", repeated(kTrip, 6)),
       5000},
      {"sequence_with_a_skipped_loop",
       "setp.eq.u32 %q, %n, 1; @!%q bra Skip;" + up("First", "%i", "1000000", kTrip) +
           "Skip:" + up("Second", "%i", "%n", kTrip),
       12'000},
      {"sequence_in_a_short_loop",
       up("Outer", "%k", "2", up("First", "%i", "%n", kTrip) + up("Second", "%i", "%n", kTrip)), 4000},
      {"one_busy_thread_of_many",
       "setp.ne.u32 %q, %t, 33; @%q bra Wait;" + counted(kTrip) + "Wait: bar.sync 0;", 20'000, 1, 64},
      {"one_busy_block_of_many", "mov.u32 %u, %ctaid.x; setp.ne.u32 %q, %u, 1; @%q ret;" + counted(kTrip),
       12'000, 4},
      {"batched", counted(kTrip), 20, 1401, 32, 15us},
  };
}

TEST(Survey, FractionTracksTheShareOfInstructions) {
  for (Trial trial : counted_forms()) {
    SCOPED_TRACE(trial.name);
    trial.body = kRegisters + trial.body;
    const std::vector<Sighting> seen = watch(trial);
    EXPECT_GT(seen.size(), 8);
    EXPECT_EQ(seen.back().survey.fraction, 1.0);
    std::set<std::uint64_t> digests;
    for (const auto& [survey, truth] : seen) {
      EXPECT_TRUE(digests.insert(survey.digest).second);
      EXPECT_FALSE(survey.may_end_sooner);
      // On this device a last block runs faster once it is alone, as on a GPU it would not.
      if (truth < 0.1 || truth > (trial.blocks == 1 ? 0.9 : 0.7)) continue;
      const double fraction = survey.fraction.value_or(-1);
      const double error = ((1 - fraction) / fraction) / ((1 - truth) / truth);
      EXPECT_TRUE(std::abs(error - 1) < 0.2 || std::abs(fraction - truth) < 0.05 * truth)
          << fraction << " at " << truth;
    }
  }
}

TEST(Survey, MeasuresALoopThatHasBarelyBegun) {
  const std::string start = ".reg .b64 %c; mov.u64 %c, 0x7000000000000000;";
  const std::string test = "add.u64 %c, %c, 1; setp.ne.u64 %p, %c, 0xF000000000000000;";
  for (const bool breaks : {false, true}) {
    const std::string body = kTrip + (breaks ? "setp.eq.u32 %q, %x, 12345; @%q bra Found;" : "");
    const auto seen =
        watch({.body = loop("Loop", start, body, test) + "Found:", .slice = 50us, .most_slices = 3});
    const slicing::Survey& last = seen.back().survey;
    EXPECT_EQ(last.may_end_sooner, breaks);
    // Some 150 000 instructions, at about 16 a trip.
    EXPECT_NEAR(last.fraction.value_or(0) * 0x1p63, 10'000, 3000);
    EXPECT_GT(last.fraction, seen[1].survey.fraction);
  }
}

TEST(Survey, ASpinWaitIsUnchangedAndOneBusyThreadIsNot) {
  for (const bool busy : {false, true}) {
    const std::string step =
        fmt::format("setp.eq.u32 %q, %t, {}; @%q mad.lo.u32 %x, %x, 5, 1;", busy ? 37 : 999);
    const auto seen =
        watch({.body = loop("Spin", "ld.param.u64 %w, [in];", step + "ld.volatile.global.u32 %y, [%w];",
                            "setp.eq.u32 %p, %y, 0;"),
               .blocks = 3,
               .threads = 96,
               .most_slices = 6});
    std::set<std::uint64_t> digests;
    for (const Sighting& each : seen) {
      digests.insert(each.survey.digest);
      EXPECT_EQ(each.survey.fraction, std::nullopt);
      EXPECT_EQ(each.survey.suspended_threads, 3 * 96);
    }
    EXPECT_EQ(digests.size(), busy ? 6 : 1);
  }
}

TEST(Survey, ABlockThatNeverEndsMakesTheFractionUnknown) {
  const auto seen =
      watch({.body = "mov.u32 %j, %ctaid.x;" + loop("Spin", "", kTrip, "setp.eq.u32 %p, %j, 9;"),
             .blocks = 40,
             .slice = 1us,
             .most_slices = 60});
  EXPECT_TRUE(seen.front().survey.fraction.has_value());
  EXPECT_EQ(seen.back().survey.fraction, std::nullopt);
}

TEST(Survey, NamesTheFunctionAndTheUsersLine) {
  const std::string before = R"(
.file 1 "/home/include/app.cu"
.file 2 "/usr/local/cuda/include/sm_30_intrinsics.hpp"
.file 3 "/usr/local/cuda/include/cooperative_groups.h"
.func spin() {
  .reg .pred %p; .reg .b32 %r;
  .loc 1 7 1
  mov.u32 %r, 1; Again: mul.lo.u32 %r, %r, 3; setp.ne.u32 %p, %r, 0; @%p bra Again;
  ret;
})";
  const auto seen = watch({.body = R"(setp.ge.u32 %q, %t, 8; @%q bra Meet; call spin;
Meet:
  .loc 3 50 1, function_name Name, inlined_at 1 21 3
  .loc 2 400 1, function_name Name, inlined_at 3 50 1
  shfl.sync.idx.b32 %x, %x, 0, 31, -1;)",
                           .threads = 32,
                           .before = before,
                           .most_slices = 2});
  std::string places;
  for (const slicing::SourcePlace& place : seen.back().survey.places) {
    places += fmt::format("{} {} {}:{} {} {};", place.function, place.kind, place.source_file,
                          place.source_line, place.ptx_line, place.share);
  }
  EXPECT_EQ(places, "k collective /home/include/app.cu:21 25 0.75;spin loop /home/include/app.cu:7 11 0.25;");
}

}  // namespace
}  // namespace longhaul::rewrite
