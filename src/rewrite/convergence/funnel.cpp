#include "rewrite/convergence/funnel.h"

#include <algorithm>
#include <unordered_set>

#include "rewrite/ir/edit.h"

namespace longhaul::rewrite {
namespace {

// Returns true if lanes reach the block only through the waypoint, and in the same trip of the waypoint's
// loop.
bool is_behind_waypoint(const Endings& endings, BlockId waypoint, BlockId block) {
  const LoopId loop = endings.forest.innermost(waypoint);
  return block != waypoint && endings.dominators.dominates(waypoint, block) &&
         (loop == kNone || endings.forest.contains(loop, block));
}

std::unordered_set<BlockId> blocks_from_point(const Endings& endings, BlockId waypoint, BlockId point) {
  std::unordered_set<BlockId> seen = {point};
  for (std::vector<BlockId> pending = {point}; !pending.empty();) {
    const BlockId block = pending.back();
    pending.pop_back();
    for (const BlockId next : endings.graph.successors(block)) {
      if (is_behind_waypoint(endings, waypoint, next) && seen.insert(next).second) pending.push_back(next);
    }
  }
  return seen;
}

}  // namespace

BlockId funnel(Function& function, const EdgesByTarget& edges) {
  Builder build(function);
  const BlockId common = build.block();
  const Value way = build.fresh(Type::U32);
  std::vector<Case> cases;
  for (const auto& [target, sources] : edges) {
    const Case& taken = cases.emplace_back(Case{static_cast<std::uint32_t>(cases.size()), target});
    build.move_to(build.new_block());
    build.assign(way, taken.least);
    build.jump(common);
    for (const BlockId source : sources) retarget(function.blocks[source], target, build.block());
  }
  build.move_to(common);
  switch_on(build, way, cases);
  return common;
}

bool is_in_funnel(const FlowGraph& graph, const std::vector<BlockId>& common_blocks, BlockId block) {
  const auto is_common = [&](BlockId each) { return std::ranges::count(common_blocks, each) != 0; };
  return is_common(block) || (graph.successors(block).size() == 1 && is_common(graph.successors(block)[0]));
}

BranchBody find_branch_body(const Endings& endings, BlockId waypoint, BlockId point) {
  const std::unordered_set<BlockId> later = blocks_from_point(endings, waypoint, point);
  BranchBody body;
  std::unordered_set<BlockId> seen;
  for (std::vector<BlockId> pending = {waypoint}; !pending.empty();) {
    const BlockId block = pending.back();
    pending.pop_back();
    for (const BlockId next : endings.graph.successors(block)) {
      if (endings.leaves(next)) continue;
      if (later.contains(next) || !is_behind_waypoint(endings, waypoint, next)) {
        body.exits[next].push_back(block);
      } else if (seen.insert(next).second) {
        body.blocks.push_back(pending.emplace_back(next));
      }
    }
  }
  return body;
}

}  // namespace longhaul::rewrite
