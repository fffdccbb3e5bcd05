#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "differential/generator/generator.h"
#include "differential/harness/assemble.h"
#include "differential/harness/check.h"
#include "differential/harness/verified_rewrite.h"
#include "ptx/parser.h"
#include "ptx/printer.h"

namespace longhaul::differential {
namespace {

constexpr std::uint64_t kSeeds = 120;
#ifdef __SANITIZE_ADDRESS__
constexpr std::uint64_t kSeedsRun = 48;
#else
constexpr std::uint64_t kSeedsRun = kSeeds;
#endif

const std::vector<Case>& fixtures() {
  static const std::vector<Case> kAll =
      read_cases(LONGHAUL_SOURCE_DIR "/tests/differential/fixtures").value();
  return kAll;
}

const Case& fixture(const std::string& name) {
  const auto found = std::ranges::find(fixtures(), name, &Case::name);
  return fixtures().at(static_cast<std::size_t>(found - fixtures().begin()));
}

Result<Counts> interpret(const Case& subject, const CheckOptions& options) {
  return check_case(*make_interpreter(subject, options.seed), subject, options);
}

std::string failure_of(const Result<Counts>& counts) { return counts ? "" : counts.error().message; }

class Fixture : public testing::TestWithParam<std::size_t> {};

TEST_P(Fixture, KeepsItsResult) {
  EXPECT_EQ(failure_of(interpret(fixtures()[GetParam()], {.seed = GetParam()})), "");
}

INSTANTIATE_TEST_SUITE_P(Differential, Fixture, testing::Range(std::size_t{0}, fixtures().size()),
                         [](const auto& each) { return fixtures()[each.param].name; });

TEST(GeneratedKernels, KeepTheirResults) {
  Counts total;
  for (std::uint64_t seed = 1; seed <= kSeedsRun; ++seed) {
    const Result<Counts> counts = interpret(generate_case(seed), {.seed = seed, .every_rewrite = false});
    EXPECT_EQ(failure_of(counts), "") << "see it again with: differential --seeds " << seed;
    total.suspensions += counts ? counts->suspensions : 0;
    total.batched_jobs += counts ? counts->batched_jobs : 0;
    total.refusals += counts ? counts->refusals : 0;
  }
  EXPECT_GT(total.suspensions, 100 * kSeedsRun);
  EXPECT_GT(total.batched_jobs, 0U);
  EXPECT_LT(total.refusals, kSeedsRun / 10);
}

TEST(GeneratedKernels, CoverEveryConstruct) {
  std::string all;
  for (std::uint64_t seed = 1; seed <= kSeeds; ++seed) all += generate_case(seed).ptx;
  for (const char* construct : {"brx.idx",
                                "exit;",
                                ".callprototype",
                                "Bottom",
                                "Node",
                                "Counted",
                                "bar.red",
                                "bar.arrive",
                                "HighWarps",
                                "barrier.sync",
                                "bar.warp.sync",
                                "shfl.sync",
                                "match.any",
                                "Thinning",
                                "redux.sync",
                                "cvta.local",
                                "cvta.shared",
                                "cvta.param",
                                ".extern .shared",
                                "red.shared",
                                "addc",
                                ".b128",
                                ".f16x2",
                                ".u8",
                                " mul.f32",
                                "activemask",
                                "shfl.bfly",
                                "vote.ballot",
                                "ld.volatile.shared",
                                "ld.volatile.global",
                                "Tickets",
                                "Swap",
                                "Stay",
                                "Prototype",
                                "sm_52",
                                " lockstep"}) {
    EXPECT_NE(all.find(construct), std::string::npos) << construct;
  }
}

Result<Output> run_whole(const Case& subject, std::uint64_t seed) {
  const std::unique_ptr<Executor> executor = make_interpreter(subject, seed);
  return Original::load(*executor, subject).and_then([&](const Original& original) {
    return original.run(subject.grid);
  });
}

// A GPU joins lanes at least where the model of ptxas does, and at most where the default mode does.
TEST(GeneratedKernels, WarpSynchronousOnesRelyOnlyOnCertainJoins) {
  for (std::uint64_t seed = kSynchronousSeedStep; seed <= 4 * kSeedsRun; seed += kSynchronousSeedStep) {
    Case subject = generate_case(seed);
    ASSERT_TRUE(subject.synchronous);
    const Output expected = run_whole(subject, 0).value();
    EXPECT_TRUE(compare(expected, run_whole(subject, 1).value())) << "another order, seed " << seed;
    // The default mode takes many volatile loads for a spin, and lets the waiting lanes run on.
    if (subject.ptx.find("ld.volatile") != std::string::npos) continue;
    subject.synchronous = subject.lockstep = false;
    subject.converged = true;
    EXPECT_TRUE(compare(expected, run_whole(subject, 0).value())) << "the earliest joins, seed " << seed;
  }
}

// Each sabotages the rewrite in a way that the harness exists to notice.
struct Sabotage {
  const char* fixture;
  const char* symptom;
  void (*apply)(ptx::Instruction&);
};

bool accesses(const ptx::Instruction& instruction, const char* opcode, const char* modifier) {
  return instruction.line == 0 && instruction.opcode == opcode && instruction.has(modifier);
}

void drop(ptx::Instruction& instruction) { instruction = {.opcode = "membar", .modifiers = {"cta"}}; }

constexpr Sabotage kSabotages[] = {
    // Local memory is not restored.
    {"local_array", "words differ",
     [](ptx::Instruction& each) { accesses(each, "st", "local") ? drop(each) : void(); }},
    // Shared memory is not restored.
    {"shared_largest", "words differ",
     [](ptx::Instruction& each) { accesses(each, "st", "shared") && each.has("v2") ? drop(each) : void(); }},
    // A barrier lets threads pass although the slice is over and others are missing.
    {"barrier_after_divergent_loop", "words differ",
     [](ptx::Instruction& each) {
       if (accesses(each, "bar", "popc")) each.operands.back().negated = true;
     }},
    // The loop never advances.
    {"loop_single_thread", "livelock",
     [](ptx::Instruction& each) { each.opcode == "shr" && each.line != 0 ? drop(each) : void(); }},
};

void expect_symptom(const char* name, const char* symptom, const CheckOptions& options) {
  EXPECT_THAT(failure_of(interpret(fixture(name), options)), testing::HasSubstr(symptom)) << name;
}

TEST(Harness, NoticesASabotagedRewrite) {
  for (const Sabotage& sabotage : kSabotages) {
    const auto spoil = [&](rewrite::RewrittenKernel& rewritten) {
      for (ptx::Block& block : rewritten.module.functions.back().blocks)
        std::ranges::for_each(block.code, sabotage.apply);
      return Result<void>();
    };
    expect_symptom(sabotage.fixture, sabotage.symptom, {.on_rewrite = spoil});
  }
}

// A mask is the active lanes joined with the lane's own bit. This leaves only that bit, so no lane waits.
Result<void> remove_masks(rewrite::RewrittenKernel& rewritten) {
  for (ptx::Block& block : rewritten.module.functions.back().blocks) {
    std::optional<ptx::Operand> own_bit;
    for (ptx::Instruction& each : block.code) {
      if (accesses(each, "mov", "u32") && each.operands[1].name == "%lanemask_eq") own_bit = each.operands[0];
      if (own_bit && accesses(each, "or", "b32")) {
        each.operands[1] = each.operands[2] = *own_bit;
        own_bit.reset();
      }
    }
  }
  return {};
}

// Every way out of the kernel then leads through one shared block, so ptxas would join lanes only there.
Result<void> merge_exits(rewrite::RewrittenKernel& rewritten) {
  std::vector<ptx::Block>& blocks = rewritten.module.functions.back().blocks;
  const ptx::Operand tail = {.kind = ptx::Operand::Kind::Label,
                             .id = static_cast<ptx::BlockId>(blocks.size())};
  for (ptx::Block& block : blocks) {
    for (ptx::Instruction& each : block.code) {
      if (each.opcode == "exit" || each.opcode == "ret")
        each = {.opcode = "bra", .guard = each.guard, .operands = {tail}};
    }
  }
  blocks.push_back({{{.opcode = "membar", .modifiers = {"cta"}}, {.opcode = "exit"}}});
  return remove_masks(rewritten);
}

TEST(Harness, NoticesLanesThatALoopReleases) {
  expect_symptom("warp_after_atomic_loop", "words differ", {.on_rewrite = remove_masks});
}

TEST(Harness, NoticesLostJoins) {
  expect_symptom("warp_global_after_loop", "words differ", {.on_rewrite = merge_exits});
  expect_symptom("warp_maskless_collectives", "words differ", {.on_rewrite = merge_exits});
  expect_symptom("lockstep_barrier_after_loop", "bad synchronisation", {.on_rewrite = merge_exits});
}

// A hold joins two predicates, clears the resume word and branches. This makes its condition false.
Result<void> remove_holds(rewrite::RewrittenKernel& rewritten) {
  bool found = false;
  for (ptx::Block& block : rewritten.module.functions.back().blocks) {
    const auto condition = std::ranges::adjacent_find(block.code, [](const auto& first, const auto& second) {
      return accesses(first, "and", "pred") && second.opcode == "mov" &&
             second.operands[1].is(ptx::Operand::Kind::Integer);
    });
    if (condition == block.code.end()) continue;
    condition->opcode = "xor";
    condition->operands[2] = condition->operands[1];
    found = true;
  }
  if (!found) return fail("the kernel has no hold to remove");
  return {};
}

TEST(Harness, NoticesLanesThatRunOnWithoutTheirSuspendedNeighbours) {
  expect_symptom("warp_global_after_loop", "words differ", {.on_rewrite = remove_holds});
  expect_symptom("warp_in_both_branches", "words differ", {.on_rewrite = remove_holds});
}

TEST(Harness, FailsOnAnUnexpectedVerdictOrNoSuspension) {
  Case refused = fixture("refused_mbarrier");
  refused.refusal = "clusters";
  EXPECT_EQ(failure_of(interpret(refused, {})), "the refusal is mbarrier, not clusters");

  Case loopless = fixture("grid_large_and_short");
  loopless.bounded = false;
  EXPECT_EQ(failure_of(interpret(loopless, {})),
            "stress: no thread suspended, though the slices had no length");
}

TEST(Harness, RejectsABadLaunchLine) {
  for (const char* text :
       {"", "// launch: block=0", "// launch: grid=1,2,3,4", "// launch: out=x", "// launch: fast"}) {
    EXPECT_FALSE(parse_case("bad", text)) << text;
  }
}

#ifdef LONGHAUL_PTXAS
TEST(Ptxas, AcceptsASampleBeforeAndAfterTheRewrite) {
  std::vector<Case> sample;
  for (const char* name :
       {"barrier_counted_teams", "barrier_at_many_places", "registers_of_every_type", "counted_widths",
        "call_with_small_types", "recursion_with_frames", "parameter_address", "module_variables"}) {
    sample.push_back(fixture(name));
  }
  for (std::uint64_t seed = 1; seed <= 4; ++seed) sample.push_back(generate_case(seed));
  bool stress = false;
  for (const Case& subject : sample) {
    Result<void> assembled = assemble(LONGHAUL_PTXAS, subject.ptx);
    stress = !stress;
    const auto rewritten = rewrite_verified(ptx::parse(subject.ptx).value(), "k", {.stress = stress});
    if (assembled && rewritten) assembled = assemble(LONGHAUL_PTXAS, ptx::print(rewritten->module));
    EXPECT_TRUE(assembled) << subject.name << ": " << assembled.error().message;
  }
}
#endif

}  // namespace
}  // namespace longhaul::differential
