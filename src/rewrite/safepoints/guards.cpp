#include "rewrite/safepoints/guards.h"

#include <algorithm>
#include <utility>

#include "ptx/instructions.h"
#include "rewrite/ir/edit.h"
#include "rewrite/safepoints/phases.h"

namespace longhaul::rewrite {
namespace {

constexpr const char* kMeetingFunction = "__longhaul_meet";

// On an H100, the unaligned `barrier.red` faults or hangs when a warp reaches it in parts. So where lanes may
// be at different barrier instructions, they meet in this function, at one aligned barrier.
void add_meeting_function(ptx::Module& module) {
  Function function = {.name = kMeetingFunction, .blocks = {{}}};
  Builder build(function, 0);
  const auto formal = [&](std::vector<ptx::Variable>& list) {
    Value value = build.fresh(Type::U32);
    list.push_back({.space = Space::Reg, .type = Type::B32, .register_id = value.id()});
    return value;
  };
  const Value barrier = formal(function.signature.parameters);
  const Value vote = formal(function.signature.parameters);
  build.emit("bar", {"warp", "sync"}, {Value(~0U).operand});
  build.assign(formal(function.signature.results),
               build.reduce_over_block("popc", barrier, build.compare("ne", vote, 0)));
  build.emit("ret", {}, {});
  module.functions.insert(module.functions.begin(), std::move(function));
}

Value count_votes(Builder& build, bool in_function, const Value& barrier, const Value& vote) {
  if (!in_function) return build.reduce_over_block("popc", barrier, vote);
  std::vector<Operand> arguments = {build.copy(barrier).operand, build.select(vote, 1, 0).operand};
  Value count = build.fresh(Type::U32);
  build.call(kMeetingFunction, std::move(arguments), {count.operand});
  return count;
}

// `build` is at the start of the guard, which is also where a thread resumes.
void guard_barrier(SlicedKernel& kernel, Builder& build, const Instruction& barrier, bool in_function,
                   BlockId after) {
  const BlockId suspend = kernel.add_site("barrier", build.block(), barrier);
  const bool reduces = barrier.has("red");
  const Value id(barrier.operands[reduces ? 1 : 0], Type::U32);
  const Value arrived = count_votes(build, in_function, id, build.truth());
  build.jump_if(build.compare("eq", arrived, kernel.frame.live_threads), after);
  build.jump_if(build.compare("ne", count_votes(build, in_function, id, kernel.slice_is_over(build)), 0),
                suspend);
  build.assign(kernel.frame.live_threads, arrived);
  build.jump(after);

  std::vector<Instruction>& rest = kernel.function.blocks[after].code;
  if (!reduces) rest.erase(rest.begin());
}

// Moves the program's ballot in front of its guard's, so that the two share ptxas's test of their mask. If
// the lanes suspend, they vote again when they resume.
void ballot_early(SlicedKernel& kernel, Builder& build, BlockId after) {
  const Operand result = build.fresh(Type::U32).operand;
  Instruction& first = kernel.function.blocks[after].code.front();
  Instruction ballot =
      std::exchange(first, {.opcode = "mov", .modifiers = {"b32"}, .operands = {first.operands[0], result}});
  ballot.operands[0] = result;
  build.append(std::move(ballot));
}

void guard_collective(SlicedKernel& kernel, Builder& build, const Instruction& collective, BlockId after) {
  const ptx::Synchronises kind = ptx::semantics_of(collective).synchronises;
  const BlockId suspend = kernel.add_site("collective", build.block(), collective);
  const Value lanes =
      kind == ptx::Synchronises::WholeWarp ? Value(~0U) : Value(collective.operands.back(), Type::U32);
  if (collective.opcode == "vote" && collective.has("ballot")) ballot_early(kernel, build, after);
  const Value present = build.ballot(build.truth(), lanes);
  const Value expected = build.bit_and(kernel.frame.live_lanes, lanes);
  build.jump_if(build.compare("eq", build.bit_and(expected, build.bit_not(present)), 0), after);
  build.branch(build.any_lane(kernel.slice_is_over(build), lanes), suspend, after);
}

void vote_at_polls(SlicedKernel& kernel, bool by_block) {
  for (const Site& site : kernel.sites) {
    replace_condition(kernel.function, site.poll, [&](Builder& build, const Value& over) {
      return by_block ? build.reduce_over_block("or", 0, over) : build.any_lane(over, ~0U);
    });
  }
}

}  // namespace

Guards guard_synchronisation(SlicedKernel& kernel, bool whole_warps,
                             const std::vector<bool>& divergent_blocks) {
  if (whole_warps && kernel.sites.empty()) return {};
  const UnsafeSyncs unsafe = find_unsafe_syncs(kernel, whole_warps, divergent_blocks);
  if (whole_warps) {
    const bool by_block = !unsafe.positions.empty() && std::ranges::none_of(kernel.sites, &Site::is_frequent);
    vote_at_polls(kernel, by_block);
    if (by_block) return {};
  }
  Guards guards;
  for (const Cut& cut : cut_blocks(kernel.function, unsafe.positions)) {
    const Instruction guarded = kernel.function.blocks[cut.after].code.front();
    Builder build(kernel.function);
    Builder(kernel.function, cut.before).jump(build.block());
    if (ptx::semantics_of(guarded).synchronises == ptx::Synchronises::Block) {
      guard_barrier(kernel, build, guarded, unsafe.splits_warps_at_barriers, cut.after);
      guards.at_barriers = true;
    } else {
      guard_collective(kernel, build, guarded, cut.after);
      guards.at_collectives = true;
    }
  }
  if (unsafe.splits_warps_at_barriers) add_meeting_function(kernel.module);
  return guards;
}

}  // namespace longhaul::rewrite
