#include "rewrite/convergence/masked_waits.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_set>

#include "ptx/instructions.h"
#include "rewrite/analysis/lane_effects.h"
#include "rewrite/convergence/yields.h"

namespace longhaul::rewrite {
namespace {

constexpr std::int64_t kMostTries = 1 << 16;

// Returns true if the block has a barrier, or a collective whose mask could name lanes that are elsewhere.
bool may_wait_for_absent_lanes(const ptx::Block& block) {
  std::unordered_set<RegisterId> active_masks;
  for (const Instruction& instruction : block.code) {
    const ptx::Semantics semantics = ptx::semantics_of(instruction);
    if (waits_for_others(instruction)) {
      const Operand& mask = instruction.operands.back();
      if (semantics.synchronises != ptx::Synchronises::MaskedLanes || !mask.is(Operand::Kind::Register) ||
          !active_masks.contains(mask.id))
        return true;
    }
    ptx::for_each_written(instruction, semantics, [&](RegisterId id) { active_masks.erase(id); });
    if (instruction.opcode == "activemask" && !instruction.guard)
      active_masks.insert(instruction.operands[0].id);
  }
  return false;
}

// Returns true if every lane that passes the gate goes on to the meeting point, or leaves for good.
bool gathers_all_lanes(const Endings& endings, const Meeting& meeting) {
  if (joined_after(endings, endings.post_dominator, meeting.gate, meeting.point) != meeting.point)
    return false;
  std::unordered_set<BlockId> seen = {meeting.point};
  for (std::vector<BlockId> pending = {meeting.gate}; !pending.empty();) {
    const BlockId block = pending.back();
    pending.pop_back();
    for (const BlockId next : endings.graph.successors(block)) {
      if (endings.leaves(next) || !seen.insert(next).second) continue;
      if (next == meeting.gate || !endings.dominators.dominates(meeting.gate, next)) return false;
      pending.push_back(next);
    }
  }
  return true;
}

// Refuses the kernel if warp-synchronous code lies between the meeting point and the place where all the
// lanes of its gate meet.
OrRefusal<void> check_nothing_needs(const SlicedKernel& kernel, const WarpFlow& flow,
                                    const Meeting& meeting) {
  const Endings& endings = flow.endings;
  const BlockId end = joined_after(endings, endings.post_dominator, meeting.gate, meeting.point);
  for (const BlockId block : endings.blocks_until({meeting.point}, end)) {
    for (const Instruction& instruction : kernel.function.blocks[block].code) {
      if (flow.original.needs.includes(instruction))
        return refuse_warp_synchronous(
            "after a branch that holds both a jump out and a loop with an atomic or a volatile load",
            instruction.line);
    }
  }
  return {};
}

// Paths tells whether a loop that yields needlessly, or code that waits, lies between a gate and a later
// block.
class Paths {
 public:
  Paths(const SlicedKernel& kernel, const WarpFlow& flow) : graph_(flow.endings.graph) {
    Yields yields(kernel, flow.endings, flow.original.may_call);
    std::vector<bool> waits = std::move(yields.spins);
    for (const BlockId block : graph_.order())
      waits[block] = waits[block] || may_wait_for_absent_lanes(kernel.function.blocks[block]);
    latest_wait_ = find_latest(flow.endings, std::move(waits));
    latest_yield_ = find_latest(flow.endings, std::move(yields.yields_needlessly));
  }

  bool yield(BlockId gate, BlockId block) const { return latest_yield_[block] > graph_.rank(gate); }
  bool wait(BlockId gate, BlockId block) const { return latest_wait_[block] > graph_.rank(gate); }

 private:
  const FlowGraph& graph_;
  std::vector<std::uint32_t> latest_wait_;
  std::vector<std::uint32_t> latest_yield_;
};

// Marks the blocks from which a path leads to warp-synchronous code.
std::vector<bool> find_ways_to_exchanges(const SlicedKernel& kernel, const WarpFlow& flow) {
  const FlowGraph& graph = flow.endings.graph;
  std::vector<BlockId> exchanges;
  std::ranges::copy_if(graph.order(), std::back_inserter(exchanges), [&](BlockId block) {
    return std::ranges::any_of(kernel.function.blocks[block].code, [&](const Instruction& each) {
      return flow.original.needs.includes(each) || (is_fence(each) && each.line != 0);
    });
  });
  return blocks_leading_to(graph, std::move(exchanges));
}

// Marks the blocks of loops that have an atomic, a volatile load or a fence. ptxas may put the loop's YIELD
// there, even inside a branch.
std::vector<bool> find_racing_loads(const SlicedKernel& kernel, const Endings& endings) {
  std::vector<bool> races(endings.graph.size());
  for (const BlockId block : endings.graph.order()) {
    races[block] = endings.forest.innermost(block) != kNone &&
                   std::ranges::any_of(kernel.function.blocks[block].code, can_wait_on);
  }
  return races;
}

// Groups the blocks that lead to the meeting point by the side of the gate that they are on.
std::map<BlockId, std::vector<BlockId>> sources_by_side(const Endings& endings, const Meeting& meeting) {
  std::map<BlockId, std::vector<BlockId>> sides;
  for (const BlockId source : endings.graph.predecessors(meeting.point)) {
    BlockId side = source;
    while (side != meeting.gate && endings.dominators.immediate(side) != meeting.gate)
      side = endings.dominators.immediate(side);
    sides[side].push_back(source);
  }
  return sides;
}

}  // namespace

bool separate_yielding_sides(SlicedKernel& kernel, const WarpFlow& flow) {
  if (flow.original.needs.is_lockstep()) return false;
  const Endings& endings = flow.endings;
  const Paths paths(kernel, flow);
  bool changed = false;
  for (const Meeting& meeting : find_meetings(kernel, flow)) {
    if (!paths.yield(meeting.gate, meeting.point) || !paths.wait(meeting.gate, meeting.point)) continue;
    const auto sides = sources_by_side(endings, meeting);
    for (const auto& [side, sources] : sides) {
      const auto leaves_loop = [&](BlockId source) {
        return !is_in_loops_of(endings.forest, source, meeting.point);
      };
      // A loop's header leads to the meeting point by itself, and is not between the gate and itself.
      const auto may_yield = [&](BlockId source) {
        return leaves_loop(source) || paths.yield(meeting.gate, source);
      };
      const bool is_meeting = sources.size() > 1 || leaves_loop(sources[0]);
      if (sides.size() == 1 || !is_meeting || std::ranges::none_of(sources, may_yield)) continue;
      Builder build(kernel.function);
      build.jump(meeting.point);
      for (const BlockId source : sources)
        retarget(kernel.function.blocks[source], meeting.point, build.block());
      changed = true;
    }
  }
  return changed;
}

OrRefusal<void> choose_masks(const SlicedKernel& kernel, const WarpFlow& flow,
                             std::vector<Meeting>& meetings) {
  if (flow.original.needs.is_lockstep()) return {};
  const Endings& endings = flow.endings;
  const Paths paths(kernel, flow);
  const std::vector<bool> before_exchange = find_ways_to_exchanges(kernel, flow);
  const std::vector<std::uint32_t> latest_race = find_latest(endings, find_racing_loads(kernel, endings));
  for (Meeting& meeting : meetings) {
    const bool yields = paths.yield(meeting.gate, meeting.point);
    const bool is_changed =
        meeting.needs_anchor || latest_race[meeting.point] > endings.graph.rank(meeting.gate);
    if (!yields && !(is_changed && before_exchange[meeting.point])) continue;
    if (paths.wait(meeting.gate, meeting.point)) continue;
    meeting.needs_mask = gathers_all_lanes(endings, meeting);
    if (meeting.needs_mask || !yields) continue;
    if (auto checked = check_nothing_needs(kernel, flow, meeting); !checked) return checked;
  }
  return {};
}

// A lane adds itself to the mask, which changes nothing but keeps ptxas from taking it to be the same in all
// lanes that run together. epilogue.h says why it may not be.
Value take_mask(SlicedKernel& kernel, BlockId gate) {
  std::vector<Instruction>& code = kernel.function.blocks[gate].code;
  const auto length = static_cast<std::ptrdiff_t>(code.size());
  const auto ending = static_cast<std::ptrdiff_t>(terminator_index(kernel.function.blocks[gate]));
  Builder build(kernel.function, gate);
  Value mask = build.bit_or(build.active_lanes(), build.special("%lanemask_eq"));
  std::rotate(code.begin() + ending, code.begin() + length, code.end());
  return mask;
}

// A collective waits for its lanes, but on sm_90 they may part again after it. It seems that they go on as
// one only if a branch around it joins them, and that this fails while other lanes use the same hardware
// barrier. So the wait is repeated.
void wait_for_mask(Builder& build, const Value& mask) {
  const Value present = build.copy(mask);
  const Value tries = build.copy(0);
  const BlockId again = build.new_block();
  const BlockId together = build.new_block();
  build.jump(again);
  build.move_to(again);
  build.jump_if(build.compare("eq", build.bit_and(present, build.bit_not(build.active_lanes())), 0),
                together);
  build.when(build.compare("ne", present, 0),
             [&] { build.assign(present, build.ballot(build.truth(), mask)); });
  build.assign(tries, build.add(tries, 1));
  // Better a fault than a wrong result.
  build.trap_if(build.compare("eq", tries, kMostTries));
  build.jump(again);
  build.move_to(together);
}

}  // namespace longhaul::rewrite
