#include "rewrite/convergence/masked_waits.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_set>

#include "ptx/instructions.h"
#include "rewrite/analysis/lane_effects.h"
#include "rewrite/convergence/funnel.h"
#include "rewrite/warps/yields.h"

namespace longhaul::rewrite {
namespace {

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

// Refuses the kernel if an exchange through volatile memory lies between the meeting point and the place
// where all the lanes of its waypoint meet.
OrRefusal<void> check_nothing_needs(const SlicedKernel& kernel, const WarpFlow& flow,
                                    const Meeting& meeting) {
  for (const BlockId block : blocks_before_all_meet(flow.endings, meeting)) {
    for (const Instruction& instruction : kernel.function.blocks[block].code) {
      if (instruction.opcode == "ld" && flow.original.needs.includes(instruction))
        return refuse_warp_synchronous(
            "at a place that some lanes jump past, after a barrier, a shuffle or a spin", instruction.line);
    }
  }
  return {};
}

// A loop with a fence may wait for another lane through a plain load, although ptxas does not make it yield.
bool may_spin_on_fence(const SlicedKernel& kernel, const Endings& endings, BlockId waypoint, BlockId block) {
  return endings.forest.innermost(block) != endings.forest.innermost(waypoint) &&
         std::ranges::any_of(kernel.function.blocks[block].code, is_fence);
}

// Paths tells whether a loop that yields needlessly, or code that waits, lies between a waypoint and a later
// block.
class Paths {
 public:
  Paths(const SlicedKernel& kernel, const WarpFlow& flow) : graph_(flow.endings.graph) {
    Yields yields(kernel, flow.endings);
    latest_spin_ = find_latest(flow.endings, yields.spins);
    waits_ = std::move(yields.spins);
    for (const BlockId block : graph_.order())
      waits_[block] = waits_[block] || may_wait_for_absent_lanes(kernel.function.blocks[block]);
    latest_wait_ = find_latest(flow.endings, waits_);
    latest_yield_ = find_latest(flow.endings, std::move(yields.yields_needlessly));
  }

  bool yield(BlockId waypoint, BlockId block) const { return latest_yield_[block] > graph_.rank(waypoint); }
  bool spin(BlockId waypoint, BlockId block) const { return latest_spin_[block] > graph_.rank(waypoint); }
  bool waits_in(BlockId block) const { return waits_[block]; }
  bool wait(BlockId waypoint, BlockId block) const { return latest_wait_[block] > graph_.rank(waypoint); }

 private:
  const FlowGraph& graph_;
  std::vector<bool> waits_;
  std::vector<std::uint32_t> latest_spin_;
  std::vector<std::uint32_t> latest_wait_;
  std::vector<std::uint32_t> latest_yield_;
};

bool exchanges_values(const ptx::Block& block, const ConvergenceNeeds& needs) {
  return std::ranges::any_of(block.code, [&](const Instruction& each) {
    return needs.includes(each) || (is_fence(each) && each.line != 0);
  });
}

// Marks the blocks from which a path leads to warp-synchronous code.
std::vector<bool> find_ways_to_exchanges(const SlicedKernel& kernel, const WarpFlow& flow) {
  const FlowGraph& graph = flow.endings.graph;
  std::vector<BlockId> exchanges;
  std::ranges::copy_if(graph.order(), std::back_inserter(exchanges), [&](BlockId block) {
    return exchanges_values(kernel.function.blocks[block], flow.original.needs);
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

// Groups the blocks that lead to the meeting point by the side of the waypoint that they are on.
std::map<BlockId, std::vector<BlockId>> sources_by_side(const Endings& endings, const Meeting& meeting) {
  std::map<BlockId, std::vector<BlockId>> sides;
  for (const BlockId source : endings.graph.predecessors(meeting.point)) {
    BlockId side = source;
    while (side != meeting.waypoint && endings.dominators.immediate(side) != meeting.waypoint)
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
    if (!paths.yield(meeting.waypoint, meeting.point) || !paths.wait(meeting.waypoint, meeting.point))
      continue;
    const auto sides = sources_by_side(endings, meeting);
    for (const auto& [side, sources] : sides) {
      const auto leaves_loop = [&](BlockId source) {
        return !is_in_loops_of(endings.forest, source, meeting.point);
      };
      // A loop's header leads to the meeting point by itself, and is not between the waypoint and itself.
      const auto may_yield = [&](BlockId source) {
        return leaves_loop(source) || paths.yield(meeting.waypoint, source);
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

std::vector<BlockId> gather_jumping_lanes(SlicedKernel& kernel, const WarpFlow& flow,
                                          const std::vector<BlockId>& funnels) {
  if (flow.original.needs.is_lockstep()) return {};
  const Endings& endings = flow.endings;
  const Paths paths(kernel, flow);
  const std::vector<bool> before_exchange = find_ways_to_exchanges(kernel, flow);
  std::vector<BlockId> common_blocks;
  std::unordered_set<BlockId> edited;
  for (const Meeting& meeting : find_meetings(kernel, flow)) {
    if (!before_exchange[meeting.point] || paths.wait(meeting.waypoint, meeting.point)) continue;
    const auto exchanges = [&](BlockId block) {
      return exchanges_values(kernel.function.blocks[block], flow.original.needs);
    };
    if (gathers_all_lanes(endings, meeting) ||
        std::ranges::none_of(blocks_before_all_meet(endings, meeting), exchanges))
      continue;
    if (!meeting.needs_anchor && !paths.yield(meeting.waypoint, meeting.point) &&
        !spans_poll(endings, meeting))
      continue;
    const LoopId loop = endings.forest.innermost(meeting.point);
    if (loop != kNone && endings.forest[loop].headers.size() > 1) continue;
    // If a funnel has not gathered the lanes, another would not either, and there would be no end to them.
    if (is_in_funnel(endings.graph, funnels, meeting.point)) continue;
    const BranchBody body = find_branch_body(endings, meeting.waypoint, meeting.point);
    const auto waits = [&](BlockId block) {
      return paths.waits_in(block) || may_spin_on_fence(kernel, endings, meeting.waypoint, block);
    };
    if (body.exits.size() < 2 || std::ranges::any_of(body.blocks, waits)) continue;
    // The flow still describes a branch that shares no block with those edited so far.
    const auto is_edited = [&](BlockId block) { return edited.contains(block); };
    if (is_edited(meeting.waypoint) || std::ranges::any_of(body.blocks, is_edited)) continue;
    edited.insert(meeting.waypoint);
    edited.insert(body.blocks.begin(), body.blocks.end());
    common_blocks.push_back(funnel(kernel.function, body.exits));
  }
  return common_blocks;
}

OrRefusal<void> choose_masks(const SlicedKernel& kernel, const WarpFlow& flow,
                             const std::vector<BlockId>& funnels, std::vector<Meeting>& meetings) {
  if (flow.original.needs.is_lockstep()) return {};
  const Endings& endings = flow.endings;
  const Paths paths(kernel, flow);
  const std::vector<bool> before_exchange = find_ways_to_exchanges(kernel, flow);
  const std::vector<std::uint32_t> latest_race = find_latest(endings, find_racing_loads(kernel, endings));
  for (Meeting& meeting : meetings) {
    const bool yields = paths.yield(meeting.waypoint, meeting.point);
    if ((!yields && !before_exchange[meeting.point]) || paths.spin(meeting.waypoint, meeting.point)) continue;
    if (gathers_all_lanes(endings, meeting)) {
      const bool is_changed = meeting.needs_anchor || std::ranges::count(funnels, meeting.waypoint) != 0 ||
                              std::ranges::count(funnels, meeting.point) != 0 ||
                              latest_race[meeting.point] > endings.graph.rank(meeting.waypoint);
      meeting.needs_mask = (yields || is_changed) && !paths.wait(meeting.waypoint, meeting.point);
      continue;
    }
    if (!yields && !meeting.needs_anchor && !spans_poll(endings, meeting)) continue;
    if (auto checked = check_nothing_needs(kernel, flow, meeting); !checked) return checked;
  }
  return {};
}

// A lane adds itself to the mask, which changes nothing but keeps ptxas from taking it to be the same in all
// lanes that run together. epilogue.h says why it may not be.
Value take_mask(SlicedKernel& kernel, BlockId waypoint) {
  std::vector<Instruction>& code = kernel.function.blocks[waypoint].code;
  const auto length = static_cast<std::ptrdiff_t>(code.size());
  const auto ending = static_cast<std::ptrdiff_t>(terminator_index(kernel.function.blocks[waypoint]));
  Builder build(kernel.function, waypoint);
  Value mask = build.bit_or(build.active_lanes(), build.special("%lanemask_eq"));
  std::rotate(code.begin() + ending, code.begin() + length, code.end());
  return mask;
}

}  // namespace longhaul::rewrite
