#include "rewrite/resume/tailor.h"

#include <algorithm>

#include "rewrite/analysis/loops.h"
#include "rewrite/analysis/products.h"
#include "rewrite/convergence/wait_function.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

constexpr std::size_t kLongestCopiedBody = 16384;

}  // namespace

bool can_fix_block(const SlicedKernel& kernel) {
  if (kernel.function.directive("reqntid") || kernel.function.directive("maxntid")) return false;
  bool multiplies = false;
  bool adds = false;
  bool approximates = false;
  const auto note = [&](const Instruction& instruction) {
    multiplies = multiplies || is_product(instruction);
    adds = adds || is_sum(instruction);
    approximates = approximates || instruction.has("approx") || instruction.has("full");
  };
  for_each_instruction(kernel.function, note);
  for (const Function& callee : kernel.module.functions) for_each_instruction(callee, note);
  return !approximates && !(multiplies && adds);
}

void fix_block(SlicedKernel& kernel, const std::array<std::uint32_t, 3>& block) {
  ptx::Directive& directive = kernel.function.directives.emplace_back(ptx::Directive{"reqntid"});
  for (const std::uint32_t extent : block) directive.arguments.push_back(std::to_string(extent));
}

bool can_copy_body(const SlicedKernel& kernel) {
  if (std::ranges::count(kernel.sites, "collective", &Site::kind) == 0) return false;
  const FlowGraph graph(kernel.function);
  const LoopForest forest(graph);
  if (std::ranges::none_of(kernel.sites, [&](const Site& site) {
        return site.kind == "collective" && forest.innermost(site.resume) != kNone;
      }))
    return false;
  std::size_t instructions = 0;
  // A call cannot be copied, because its parameter variables belong to that one call. The wait function
  // has no such variables.
  bool calls = false;
  for_each_instruction(kernel.function, [&](const Instruction& instruction) {
    if (instruction.opcode != "exit") ++instructions;  // An `exit` only holds the epilogue's place.
    calls = calls || (instruction.opcode == "call" && !calls_wait_function(instruction));
  });
  return !calls && instructions <= kLongestCopiedBody;
}

std::vector<BlockId> copy_body(SlicedKernel& kernel) {
  std::vector<ptx::Block>& blocks = kernel.function.blocks;
  std::vector<BlockId> copy_of(blocks.size(), kNone);
  copy_of[kernel.finish] = kernel.finish;
  // The body and its copy each get their own saves, or ptxas would take a save for a place where the two
  // meet.
  for (Site& site : kernel.sites) {
    site.fresh_suspend = copy_of[site.suspend] = static_cast<BlockId>(blocks.size());
    ptx::Block copy = blocks[site.suspend];
    blocks.push_back(std::move(copy));
  }

  std::vector<BlockId> originals;
  const auto first_copy = static_cast<BlockId>(blocks.size());
  const auto lead_to_copy = [&](BlockId& target) {
    if (copy_of[target] == kNone) {
      copy_of[target] = first_copy + static_cast<BlockId>(originals.size());
      originals.push_back(target);
      kernel.order.put_like(copy_of[target], target);
    }
    target = copy_of[target];
  };
  kernel.fresh_body = kernel.body;
  lead_to_copy(kernel.fresh_body);
  while (blocks.size() - first_copy < originals.size()) {
    ptx::Block copy = blocks[originals[blocks.size() - first_copy]];
    for_each_target(copy, lead_to_copy);
    blocks.push_back(std::move(copy));
  }
  return copy_of;
}

}  // namespace longhaul::rewrite
