#include "rewrite/convergence/wait_failure.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

// ptxas has 12 barrier registers. Each open meeting takes one, and the rewriter's and ptxas's own code more.
constexpr int kDeepestNesting = 8;

bool calls_unknown_code(const Function& function, const ptx::Module& module) {
  bool found = false;
  for_each_instruction(function, [&](const Instruction& each) {
    if (each.opcode != "call") return;
    const Function* callee = module.function(each.operands[1].name);
    found = found || callee == nullptr || !callee->is_defined();
  });
  return found;
}

bool has_warp_synchronous_code(const Function& function, const ConvergenceNeeds& needs) {
  bool found = false;
  // The rewriter's own instructions have no line.
  for_each_instruction(
      function, [&](const Instruction& each) { found = found || (each.line != 0 && needs.includes(each)); });
  return found;
}

// Returns the greatest number of meetings that are between their waypoint and their point at once.
int deepest_nesting(const FlowGraph& graph, const std::vector<Meeting>& meetings) {
  std::vector<int> depth(graph.size());
  for (const Meeting& meeting : meetings) {
    ++depth[graph.rank(meeting.waypoint)];
    --depth[graph.rank(meeting.point)];
  }
  std::partial_sum(depth.begin(), depth.end(), depth.begin());
  return std::ranges::max(depth);
}

}  // namespace

OrRefusal<WaitFailure> choose_wait_failure(const SlicedKernel& kernel, const WarpFlow& flow,
                                           const std::vector<Meeting>& meetings) {
  const auto in_any_function = [&](const auto& holds) {
    return holds(kernel.function) || std::ranges::any_of(kernel.module.functions, holds);
  };
  if (std::ranges::none_of(meetings, &Meeting::needs_mask) ||
      !in_any_function([&](const Function& each) { return calls_unknown_code(each, kernel.module); }))
    return WaitFailure::Traps;
  if (!in_any_function(
          [&](const Function& each) { return has_warp_synchronous_code(each, flow.original.needs); }))
    return WaitFailure::GoesOn;
  if (deepest_nesting(flow.endings.graph, meetings) <= kDeepestNesting) return WaitFailure::Traps;
  return refuse_warp_synchronous(
      "beside an external or indirect call, among deeply nested branches and loops", kernel.function.line);
}

}  // namespace longhaul::rewrite
