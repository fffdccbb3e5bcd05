#include "rewrite/safepoints/stretches.h"

#include <algorithm>

#include "rewrite/analysis/products.h"
#include "rewrite/ir/edit.h"
#include "rewrite/prepare/pass_in_registers.h"

namespace longhaul::rewrite {
namespace {

// Returns the outermost loop around the block that is bounded or will be strip-mined or unrolled, or kNone.
LoopId unbroken_loop_around(const Costs& costs, BlockId block) {
  LoopId bounded = kNone;
  for (LoopId loop = costs.forest.innermost(block);
       loop != kNone && (costs.of_loop[loop].total || costs.of_loop[loop].is_short());
       loop = costs.forest[loop].parent) {
    bounded = loop;
  }
  return bounded;
}

// Marks the instructions before which a block must not be cut: those between a product and a sum that ptxas
// may fuse, and those between the first and the last mention of a call's parameter variables.
std::vector<std::vector<bool>> find_unbroken_spans(const Function& function, const FlowGraph& graph) {
  std::vector<std::vector<bool>> unbroken;
  for (const ptx::Block& block : function.blocks) {
    std::vector<bool>& flags = unbroken.emplace_back(block.code.size());
    std::size_t call = 0;
    bool passing = false;
    for (std::size_t index = 0; index < flags.size(); ++index) {
      const Instruction& instruction = block.code[index];
      flags[index] = passing;
      if (instruction.opcode == "call") call = index;
      passing = instruction.opcode != "call" &&
                (passing || (instruction.opcode == "st" && instruction.has("param")));
      if (reads_call_result(instruction))
        std::fill_n(flags.begin() + static_cast<std::ptrdiff_t>(call + 1), index - call, true);
    }
  }
  for (const Product& product : find_products(function, graph)) {
    if (!product.may_fuse() || !product.blocks_entered.empty()) continue;
    for (const Product::Sum& sum : product.sums) {
      for (std::size_t index = product.position.index + 1; index <= sum.position.index; ++index)
        unbroken[sum.position.block][index] = true;
    }
  }
  return unbroken;
}

// A poll would gain nothing in a short block after which the thread finishes.
bool finishes_soon(const SlicedKernel& kernel, const Costs& costs, const CalleeCost& callee_cost,
                   BlockId block) {
  const std::vector<BlockId>& next = costs.graph.successors(block);
  if (next.size() != 1 || costs.graph.successors(next[0]) != std::vector{kernel.finish}) return false;
  std::uint64_t cost = 0;
  for (const Instruction& instruction : kernel.function.blocks[block].code)
    cost += cost_of(instruction, callee_cost);
  return cost <= kPollBudget;
}

std::vector<Position> find_long_stretches(const SlicedKernel& kernel, const Costs& costs,
                                          const CalleeCost& callee_cost) {
  const Function& function = kernel.function;
  const std::vector<std::vector<bool>> unbroken = find_unbroken_spans(function, costs.graph);
  std::vector<Position> positions;
  std::vector<std::uint64_t> spent_after(costs.graph.size());
  for (const BlockId block : costs.graph.order()) {
    std::uint64_t spent = 0;
    for (const BlockId source : costs.graph.predecessors(block)) spent = std::max(spent, spent_after[source]);
    if (const LoopId loop = unbroken_loop_around(costs, block); loop != kNone) {
      spent_after[block] =
          spent + (costs.forest[loop].headers[0] == block ? costs.of_loop[loop].unpolled() : 0);
      continue;
    }
    if (finishes_soon(kernel, costs, callee_cost, block)) continue;
    for (std::size_t index = 0; index < terminator_index(function.blocks[block]); ++index) {
      if (spent > kLongestUnpolled && !unbroken[block][index]) {
        positions.push_back({block, index});
        spent = 0;
      }
      spent += cost_of(function.blocks[block].code[index], callee_cost);
    }
    spent_after[block] = spent;
  }
  std::ranges::stable_sort(positions, {}, &Position::block);
  return positions;
}

}  // namespace

void poll_long_stretches(SlicedKernel& kernel, const Costs& costs, const CalleeCost& callee_cost) {
  if (costs.single_pass <= kLongestUnpolled) return;
  for (const Cut& cut : cut_blocks(kernel.function, find_long_stretches(kernel, costs, callee_cost))) {
    Builder build(kernel.function, cut.before);
    kernel.add_poll(build, "stretch", cut.after, kernel.function.blocks[cut.after].code.front());
  }
}

}  // namespace longhaul::rewrite
