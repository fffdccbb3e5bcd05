#include "rewrite/analysis/aggregation.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "ptx/instructions.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

// These lead from a mask to its count, and from the count to what is added.
constexpr std::array<std::string_view, 7> kSteps = {"popc", "mov", "cvt", "mul", "shl", "and", "vote"};
constexpr int kMostSteps = 6;

// Each register has its only writer here, or null.
using Writers = std::vector<const Instruction*>;

Writers find_only_writers(const Function& function) {
  Writers writers(function.registers.size());
  std::vector<bool> is_written(writers.size());
  for_each_instruction(function, [&](const Instruction& each) {
    ptx::for_each_written(each, ptx::semantics_of(each), [&](RegisterId id) {
      writers[id] = is_written[id] ? nullptr : &each;
      is_written[id] = true;
    });
  });
  return writers;
}

void trace(const Writers& writers, RegisterId id, bool is_counted, int steps,
           std::unordered_set<RegisterId>& masks) {
  const Instruction* writer = writers[id];
  if (writer == nullptr) return;
  if (writer->opcode == "activemask" && is_counted) masks.insert(id);
  if (steps == kMostSteps || std::ranges::count(kSteps, writer->opcode) == 0) return;
  ptx::for_each_read(*writer, ptx::semantics_of(*writer), [&](RegisterId source) {
    trace(writers, source, is_counted || writer->opcode == "popc", steps + 1, masks);
  });
}

}  // namespace

std::unordered_set<RegisterId> find_aggregating_masks(const Function& function) {
  const Writers writers = find_only_writers(function);
  std::unordered_set<RegisterId> masks;
  for_each_instruction(function, [&](const Instruction& each) {
    if ((each.opcode != "atom" && each.opcode != "red") || !each.has("add")) return;
    const Operand& amount = each.operands[each.opcode == "atom" ? 2 : 1];
    if (amount.is(Operand::Kind::Register)) trace(writers, amount.id, false, 0, masks);
  });
  return masks;
}

}  // namespace longhaul::rewrite
