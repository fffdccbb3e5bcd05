#include "rewrite/bounds/costs.h"

#include <algorithm>

#include "ptx/instructions.h"
#include "rewrite/bounds/trip_bounds.h"

namespace longhaul::rewrite {

std::uint64_t cost_of(const Instruction& instruction, const CalleeCost& callee_cost) {
  const std::uint64_t own = ptx::semantics_of(instruction).cost;
  return std::string_view(instruction.opcode) == "call" ? own + callee_cost(instruction.operands[1].name)
                                                        : own;
}

Costs::Costs(const Function& function, const CalleeCost& callee_cost, std::uint64_t budget)
    : graph(function),
      forest(graph),
      dominators(graph),
      of_block(graph.size()),
      of_loop(forest.loops().size()) {
  LoopCost outside;
  const auto around = [&](LoopId loop) -> LoopCost& { return loop == kNone ? outside : of_loop[loop]; };
  for (const BlockId block : graph.order()) {
    const std::vector<Instruction>& code = function.blocks[block].code;
    for (const Instruction& instruction : code) of_block[block] += cost_of(instruction, callee_cost);
    around(forest.innermost(block)).iteration += of_block[block];
    around(forest.innermost(block)).instructions += code.size();
  }

  std::optional<TripBounds> bounds;
  for (auto loop = static_cast<LoopId>(of_loop.size()); loop-- > 0;) {
    LoopCost& cost = of_loop[loop];
    const auto simple =
        cost.inner_loops_bounded ? SimpleLoop::of(function, graph, dominators, forest, loop) : std::nullopt;
    if (simple) {
      cost.counted = recognise_counted(*simple);
      if (!bounds) bounds.emplace(function, graph, dominators, forest);
      const auto trips = bounds->most_trips(*simple, budget / std::max<std::uint64_t>(cost.iteration, 1));
      if (trips) cost.total = *trips * cost.iteration;
    }
    LoopCost& parent = around(forest[loop].parent);
    parent.iteration += cost.unpolled();
    parent.instructions += cost.instructions;
    parent.inner_loops_bounded = parent.inner_loops_bounded && cost.total;
  }
  single_pass = outside.iteration;
  if (outside.inner_loops_bounded && !forest.too_deep()) total = outside.iteration;
}

}  // namespace longhaul::rewrite
