#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "differential/harness/random.h"
#include "interpreter/device.h"
#include "ptx/parser.h"
#include "rewrite/rewrite.h"

namespace longhaul::rewrite {
namespace {

// A tick is the kernel's only access to shared memory, so Work::on_chip bounds the ticks that %ticks counts.
constexpr std::string_view kTick = "st.shared.u32 [cell], 0; add.u32 %ticks, %ticks, 1;";

struct Arguments {
  std::uint64_t out = 0;
  std::int64_t wide = 0;
  std::array<std::int32_t, 4> words = {};
};

// %r0 to %r3 are the words, which lie in a structure, and %d0 is the wide argument.
ptx::Module kernel_of(std::string body, std::string_view before = "") {
  for (std::size_t at = 0; (at = body.find("TICK")) != std::string::npos;) body.replace(at, 4, kTick);
  const std::string text = fmt::format(R"(.version 8.3
.target sm_90
.address_size 64
.shared .u32 cell;
{}
.entry k(.param .u64 out, .param .u64 wide, .param .align 8 .b8 words[16]) {{
  .reg .pred %p, %q;
  .reg .b32 %r<200>, %i, %j, %n, %ticks;
  .reg .b64 %d<200>, %o, %w;
  ld.param.u64 %o, [out]; ld.param.u64 %d0, [wide];
  ld.param.v2.u32 {{%r0, %r1}}, [words];
  mov.u64 %w, words; add.u64 %w, %w, 4; ld.param.u32 %r2, [%w+4]; ld.param.u32 %r3, [words+12];
  mov.u32 %r4, %tid.x; mov.u32 %r5, %ntid.x; mov.u32 %r6, %ctaid.x; mov.u32 %r7, %nctaid.x;
  mov.u32 %ticks, 0;
  {}
  red.global.max.u32 [%o], %ticks;
  ret;
}})",
                                       before, body);
  auto module = ptx::parse(text);
  EXPECT_TRUE(module) << module.error().message << text;
  return std::move(module).value();
}

std::optional<Work> work_for(const CostFormula& formula, const Arguments& arguments, std::uint32_t threads,
                             std::uint32_t blocks) {
  return formula.evaluate(
      {{blocks, 1, 1}, {threads, 1, 1}, formula.arguments_in(std::as_bytes(std::span(&arguments, 1)))});
}

// Returns the bound on a thread's ticks in a grid of 4 blocks of 64, or -1 if there is none.
double ticks(const std::string& body, std::array<std::int32_t, 4> words = {}, std::int64_t wide = 0,
             std::string_view before = "") {
  const std::string stored = cost_formula(kernel_of(body, before), "k").value().to_bytes();
  const auto work = work_for(CostFormula::from_bytes(stored).value(), {.wide = wide, .words = words}, 64, 4);
  return work ? work->on_chip : -1;
}

TEST(Cost, FollowsTheArgumentsOfACountedLoop) {
  const std::string loop = "mov.u32 %i, 0; L: TICK add.u32 %i, %i, 1; setp.lt.s32 %p, %i, %r2; @%p bra L;";
  EXPECT_EQ(ticks(loop, {0, 0, 1000}), 1000);
  EXPECT_EQ(ticks(loop, {0, 0, 2147483647}), 2147483647);
  EXPECT_EQ(ticks(loop, {0, 0, -5}), 1);
}

TEST(Cost, AGridStrideLoopDependsOnTheGrid) {
  const std::string start =
      "mad.lo.u32 %i, %r6, %r5, %r4; mul.lo.u32 %j, %r5, %r7; L: TICK add.u32 %i, %i, %j;";
  EXPECT_EQ(ticks(start + "setp.lt.s32 %p, %i, %r0; @%p bra L;", {2560}), 10);
  // The last step would wrap around to a negative index.
  EXPECT_EQ(ticks(start + "setp.lt.s32 %p, %i, %r0; @%p bra L;", {2147483647}), -1);
  const std::string widened = start + "cvt.s64.s32 %d1, %i; setp.lt.u64 %p, %d1, %d0; @%p bra L;";
  EXPECT_EQ(ticks(widened, {}, 2560), 10);
  EXPECT_EQ(ticks(widened, {}, 1LL << 31), -1);
}

// This is how nvcc unrolls a loop of %r0 iterations.
constexpr const char* kUnrolled = R"(
    setp.lt.s32 %p, %r0, 1; @%p bra End;
    and.b32 %j, %r0, 3; add.s32 %n, %r0, -1; setp.lt.u32 %p, %n, 3; @%p bra Rest;
    sub.s32 %i, %r0, %j;
    Four: TICK TICK TICK TICK add.s32 %i, %i, -4; setp.ne.s32 %p, %i, 0; @%p bra Four;
    Rest: setp.eq.s32 %p, %j, 0; @%p bra End;
    One: TICK add.s32 %j, %j, -1; setp.ne.s32 %p, %j, 0; @%p bra One;
    End:)";

TEST(Cost, AnUnrolledLoopCountsOnlyThePartsThatRun) {
  for (const int count : {0, 1, 3, 4, 1001}) EXPECT_EQ(ticks(kUnrolled, {count}), count);
  EXPECT_EQ(ticks(kUnrolled, {-7}), 0);
  EXPECT_EQ(ticks(std::string("mov.u32 %r0, %r4;") + kUnrolled), 63);
}

TEST(Cost, ALoopThatMissesItsLimitHasNoBound) {
  const std::string loop = "mov.u32 %i, 0; L: TICK add.u32 %i, %i, 2; setp.ne.u32 %p, %i, %r0; @%p bra L;";
  EXPECT_EQ(ticks(loop, {10}), 5);
  EXPECT_EQ(ticks(loop, {11}), -1);
  EXPECT_EQ(ticks(loop, {0}), 2147483648);
  EXPECT_EQ(ticks("mov.u32 %i, 0; L: TICK add.u32 %i, %i, %r1; setp.lt.u32 %p, %i, 9; @%p bra L;"), -1);
}

TEST(Cost, AnUnknownStartCancelsOut) {
  EXPECT_EQ(ticks("ld.global.u64 %d1, [%o]; mul.wide.u32 %d2, %r0, 8; add.u64 %d2, %d1, %d2;"
                  "L: TICK add.u64 %d1, %d1, 1; setp.ne.u64 %p, %d1, %d2; @%p bra L;",
                  {5}),
            40);
}

TEST(Cost, BoundsHalvingDoublingAndTriangularLoops) {
  EXPECT_EQ(ticks("mov.u32 %i, %r5; L: TICK shr.u32 %i, %i, 1; setp.gt.u32 %p, %i, 0; @%p bra L;"), 7);
  const std::string doubling =
      "mov.u32 %i, %r1; L: TICK shl.b32 %i, %i, 1; setp.lt.u32 %p, %i, %r0; @%p bra L;";
  EXPECT_EQ(ticks(doubling, {1024, 1}), 10);
  EXPECT_EQ(ticks(doubling, {1024, 0}), -1);
  EXPECT_EQ(
      ticks("mov.u32 %i, 1; A: mov.u32 %j, 0; B: TICK add.u32 %j, %j, 1; setp.lt.u32 %p, %j, %i; @%p bra B;"
            "add.u32 %i, %i, 1; setp.le.u32 %p, %i, %r0; @%p bra A;",
            {10}),
      100);
}

TEST(Cost, DataBoundsNothingButACounterBesideItDoes) {
  const std::string search =
      "mov.u32 %i, 0; L: TICK add.u32 %i, %i, 1; ld.global.u32 %j, [%o]; setp.ne.u32 %p, %j, 0;";
  EXPECT_EQ(ticks(search + "@%p bra L;"), -1);
  EXPECT_EQ(ticks(search + "setp.lt.u32 %q, %i, %r0; and.pred %p, %p, %q; @%p bra L;", {30}), 30);
  EXPECT_EQ(ticks(search + "setp.lt.u32 %q, %i, %r0; or.pred %p, %p, %q; @%p bra L;", {30}), -1);
  // The test of the counter can be skipped.
  EXPECT_EQ(ticks(search + "@%p bra L; setp.lt.u32 %q, %i, %r0; @%q bra L;", {30}), -1);
}

TEST(Cost, WhatCanTakeAnyTimeCountsOnlyIfItIsReached) {
  const std::string functions =
      ".func again() { call again; ret; } .func brief() { st.shared.u32 [cell], 0; ret; }";
  for (const std::string endless : {"nanosleep.u32 1;", "call again;", "bar.sync 1, 64;", "S: bra S;"}) {
    const std::string body =
        "call brief; call brief; setp.eq.u32 %p, %r0, 0; @%p bra End;" + endless + "End:";
    EXPECT_EQ(ticks(body, {0}, 0, functions), 2) << endless;
    EXPECT_EQ(ticks(body, {1}, 0, functions), -1) << endless;
  }
  EXPECT_EQ(ticks("setp.eq.u32 %p, %r4, 0; @%p bra B; A: TICK B: @%p bra A;"), -1);
}

TEST(Cost, AFormulaThatIsCutShortIsNotRead) {
  const std::string bytes = cost_formula(kernel_of("TICK"), "k").value().to_bytes();
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_FALSE(CostFormula::from_bytes(bytes.substr(0, size)));
}

TEST(Cost, TimeScalesWithTheDevice) {
  const auto time = [](const Work& work, std::uint32_t multiprocessors, std::uint32_t khz,
                       std::uint32_t ratio) {
    return TimeBound::of(work, 8192, 256, 8 * multiprocessors,
                         DeviceSpeed::of_gpu(multiprocessors, khz, ratio))
        .usual;
  };
  const Work sums = {.arithmetic = 1e5};
  EXPECT_GT(time(sums, 4, 2'000'000, 2), 31 * time(sums, 128, 2'000'000, 2));
  EXPECT_GT(time(sums, 4, 500'000, 2), 3 * time(sums, 4, 2'000'000, 2));
  EXPECT_GT(time({.fp64 = 1e5}, 4, 2'000'000, 64), 6 * time({.fp64 = 1e5}, 4, 2'000'000, 2));
  DeviceSpeed managed = DeviceSpeed::of_gpu(128, 2'000'000, 2);
  managed.may_migrate = true;
  EXPECT_GE(TimeBound::of({.memory = 4096}, 4, 256, 1024, managed).over_bus, std::chrono::seconds(5));
  // More multiprocessors do not speed up atomics on one address, or one thread.
  EXPECT_GE(time({.atomic = 10}, 128, 2'000'000, 2).count(), 8192 * 256 * 10 * 4);
  EXPECT_GE(TimeBound::of({.memory = 1000}, 1, 1, 1024, DeviceSpeed::of_gpu(128, 2'000'000, 2)).usual,
            std::chrono::milliseconds(1));
}

// Writes nests of loops whose starts, steps and limits come from the arguments, the thread and outer
// counters.
class LoopWriter {
 public:
  explicit LoopWriter(differential::Random& random) : random_(random) {}

  std::string statements(int depth) {
    std::string text;
    for (std::uint32_t i = random_.between(1, 2); i > 0; --i) text += statement(depth);
    return text;
  }

 private:
  std::string pick(std::initializer_list<const char*> words) { return random_.pick(words); }
  std::string fresh() { return fmt::format("%r{}", next_++); }
  std::string label() { return fmt::format("L{}", labels_++); }
  std::string known() { return values_[random_.below(values_.size())]; }
  std::string any() {
    return random_.percent(35) ? pick({"0", "1", "2", "3", "4", "7", "-1", "-4"}) : known();
  }

  std::string test(const std::string& value, const std::string& limit, int bits = 32) {
    const std::string relation = pick({"lt", "le", "gt", "ge", "ne", "eq"});
    const std::string sign = pick({"s", "u"});
    const bool swaps = limit[0] == '%' && random_.percent(30);
    return fmt::format("setp.{}.{}{} %p, {}, {};", relation, sign, bits, swaps ? limit : value,
                       swaps ? value : limit);
  }
  std::string branch(const std::string& target) {
    return fmt::format("@{}%p bra {};\n", pick({"", "!"}), target);
  }

  std::string computation() {
    const std::string opcode =
        pick({"add.s32", "add.s32", "sub.s32", "mul.lo.s32", "and.b32", "or.b32", "xor.b32", "min.s32",
              "max.u32", "shr.s32", "shl.b32", "div.s32", "rem.u32", "selp.b32"});
    const std::string result = fresh();
    const std::string first = known();
    const std::string second = any();
    std::string text = test(first, any());
    text += fmt::format("mov.u32 {}, {};", result, known());
    text += fmt::format("{} {} {}, {}, {}{};\n", pick({"", "", "", "@%p"}), opcode, result, first, second,
                        opcode == "selp.b32" ? ", %p" : "");
    values_.push_back(result);
    return text;
  }

  std::string condition(int depth) {
    const std::string skip = label();
    const std::string value = known();
    std::string text = test(value, any());
    text += branch(skip);
    const std::size_t outside = values_.size();
    text += statements(depth + 1);
    if (random_.percent(30)) text += fmt::format("add.u32 {0}, {0}, 1;", values_[outside - 1]);
    values_.resize(outside);
    return text + skip + ":\n";
  }

  std::string loop(int depth) {
    const std::string counter = fresh();
    const std::string top = label();
    const std::string end = label();
    const std::string limit = any();
    const std::string opcode = pick({"add.s32", "add.s32", "add.s32", "sub.s32", "shr.u32", "shl.b32"});
    const std::string step =
        fmt::format("{0} {1}, {1}, {2};", opcode, counter, random_.percent(50) ? "1" : any());
    std::string exit = test(counter, limit);
    if (random_.percent(25))
      exit = fmt::format("cvt.{} %d1, {};", pick({"s64.s32", "u64.u32"}), counter) + test("%d1", "%d0", 64);
    std::string text = fmt::format("mov.u32 {}, {};\n{}: TICK\n", counter, any(), top);
    values_.push_back(counter);
    const std::size_t outside = values_.size();
    const bool tests_first = random_.percent(30);
    if (tests_first) text += exit + branch(end);
    if (random_.percent(60)) text += statements(depth + 1);
    if (random_.percent(10)) text += step + exit + branch(top);
    text += step + (tests_first ? fmt::format("bra {};", top) : exit + branch(top));
    values_.resize(outside);
    return text + end + ":\n";
  }

  // Writes a loop as nvcc unrolls it, or as it would with a mistake.
  std::string unrolled_loop() {
    const std::string count = known();
    const std::string left = fresh();
    const std::string top = label();
    const std::string end = label();
    std::string text = fmt::format("and.b32 {}, {}, {};", left, count, pick({"3", "3", "1", "-4", "6"}));
    if (random_.percent(80)) text += fmt::format("setp.lt.s32 %p, {}, 1; @%p bra {};", count, end);
    text += fmt::format("add.s32 %n, {}, {};", count, pick({"-1", "-1", "0", "1"}));
    text += fmt::format("setp.lt.u32 %p, %n, {}; @%p bra {};", pick({"3", "3", "2"}), end);
    if (random_.percent(70)) text += fmt::format("sub.s32 {0}, {1}, {0};", left, count);
    text += fmt::format("{0}: TICK add.s32 {1}, {1}, {2};", top, left, pick({"-4", "-4", "-2", "-3"}));
    return text + fmt::format("setp.ne.s32 %p, {}, 0; @%p bra {};\n{}:\n", left, top, end);
  }

  std::string statement(int depth) {
    if (depth >= 3 || random_.percent(30)) return computation();
    if (random_.percent(15)) return unrolled_loop();
    return random_.percent(25) ? condition(depth) : loop(depth);
  }

  differential::Random& random_;
  std::vector<std::string> values_ = {"%r0", "%r1", "%r2", "%r3", "%r4", "%r5", "%r6", "%r7"};
  int next_ = 8;
  int labels_ = 0;
};

// Most arguments are small, or near a place where 32 bits wrap around.
Arguments random_arguments(differential::Random& random) {
  const auto number = [&] {
    return random.pick<std::int64_t>({0, 0, 0, 0, 16, 1LL << 31, -(1LL << 31), 1LL << 32}) +
           random.below(17) - 8;
  };
  Arguments arguments = {.wide = number()};
  for (std::int32_t& word : arguments.words) word = static_cast<std::int32_t>(number());
  return arguments;
}

TEST(Cost, NoThreadOfTheInterpreterExceedsTheBound) {
  constexpr double kMostInstructionsRun = 20'000;
  interpreter::Device device({.worker_threads = 1});
  const std::uint64_t out = device.memory().allocate(4).value();
  const char* asked = std::getenv("COST_KERNELS");  // NOLINT(concurrency-mt-unsafe)
  const std::uint64_t kernels = asked ? std::stoull(asked) : 600;
  std::uint64_t exact_loops = 0;
  for (std::uint64_t seed = 0; seed < kernels; ++seed) {
    differential::Random random(seed);
    const std::string body = LoopWriter(random).statements(0);
    const ptx::Module source = kernel_of(body);
    const CostFormula formula = cost_formula(source, "k").value();
    const auto loaded = device.load(source).value();
    for (int launch = 0; launch < 12; ++launch) {
      Arguments arguments = random_arguments(random);
      arguments.out = out;
      const std::uint32_t threads = random.pick({1U, 1U, 3U, 8U});
      const std::uint32_t blocks = random.between(1, 2);
      const std::optional<Work> work = work_for(formula, arguments, threads, blocks);
      if (!work || work->total() > kMostInstructionsRun) continue;
      SCOPED_TRACE(fmt::format("seed {}, launch {}:\n{}", seed, launch, body));
      const auto allowed = static_cast<std::uint64_t>(work->total()) * threads * blocks;
      std::memset(interpreter::host_pointer(out), 0, 4);
      const auto ran =
          device.launch(*loaded->kernel("k"), {.grid = {blocks, 1, 1},
                                               .block = {threads, 1, 1},
                                               .parameters = std::as_bytes(std::span(&arguments, 1)),
                                               .instruction_limit = allowed});
      ASSERT_TRUE(ran) << ran.error().message();
      ASSERT_LE(ran->thread_instructions, allowed);
      std::uint32_t most_ticks = 0;
      std::memcpy(&most_ticks, interpreter::host_pointer(out), 4);
      ASSERT_LE(most_ticks, work->on_chip);
      exact_loops += most_ticks > 3 && most_ticks == work->on_chip ? 1 : 0;
    }
  }
  EXPECT_GT(exact_loops, kernels / 10);
}

}  // namespace
}  // namespace longhaul::rewrite
