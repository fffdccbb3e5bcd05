#include "rewrite/convergence/wait_failure.h"

#include <algorithm>
#include <span>
#include <vector>

#include "ptx/instructions.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

bool calls_unknown_code(const Function& function, const ptx::Module& module) {
  bool found = false;
  for_each_instruction(function, [&](const Instruction& each) {
    if (each.opcode != "call") return;
    const Function* callee = module.function(each.operands[1].name);
    found = found || callee == nullptr || !callee->is_defined();
  });
  return found;
}

std::vector<std::uint32_t> count_reads(const Function& function) {
  std::vector<std::uint32_t> reads(function.registers.size());
  for_each_instruction(function, [&](const Instruction& each) {
    ptx::for_each_read(each, ptx::semantics_of(each), [&](RegisterId id) { ++reads[id]; });
  });
  return reads;
}

// Returns true if the code begins with `++*counter` on volatile global memory, and discards the value. That
// is how a kernel tells the host of its progress, and no lane learns anything from it.
bool bumps_counter(std::span<const Instruction> code, const std::vector<std::uint32_t>& reads) {
  if (code.size() < 3) return false;
  const Instruction& load = code[0];
  const Instruction& add = code[1];
  const Instruction& store = code[2];
  if (load.opcode != "ld" || !load.has("global") || add.opcode != "add" || store.opcode != "st") return false;
  const auto feeds_only = [&](const Operand& result, const Operand& use) {
    return result.is(Operand::Kind::Register) && result == use && reads[result.id] == 1;
  };
  return add.operands[2].is(Operand::Kind::Integer) && store.operands[0] == load.operands[1] &&
         feeds_only(load.operands[0], add.operands[1]) && feeds_only(add.operands[0], store.operands[1]);
}

bool has_warp_synchronous_code(const Function& function, const ConvergenceNeeds& needs) {
  const std::vector<std::uint32_t> reads = count_reads(function);
  for (const ptx::Block& block : function.blocks) {
    for (std::span<const Instruction> code = block.code; !code.empty(); code = code.subspan(1)) {
      // The rewriter's own instructions have no line.
      if (code[0].line != 0 && needs.includes(code[0]) && !bumps_counter(code, reads)) return true;
    }
  }
  return false;
}

}  // namespace

WaitFailure choose_wait_failure(const SlicedKernel& kernel, const ConvergenceNeeds& needs) {
  const auto in_any_function = [&](const auto& holds) {
    return holds(kernel.function) || std::ranges::any_of(kernel.module.functions, holds);
  };
  const bool may_fail =
      in_any_function([&](const Function& each) { return calls_unknown_code(each, kernel.module); });
  const bool matters =
      in_any_function([&](const Function& each) { return has_warp_synchronous_code(each, needs); });
  return may_fail && !matters ? WaitFailure::GoesOn : WaitFailure::Traps;
}

}  // namespace longhaul::rewrite
