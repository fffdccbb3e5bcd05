#include "check/kernel_traits.h"

#include <algorithm>
#include <set>
#include <vector>

namespace longhaul::check {
namespace {

using Kind = ptx::Operand::Kind;

bool is_clock_or_place(std::string_view name) {
  return name.starts_with("%clock") || name.starts_with("%globaltimer") || name == "%smid" ||
         name == "%warpid" || name == "%gridid" || name.starts_with("%locality_domain_");
}

bool is_float_type(std::string_view modifier) {
  return modifier.starts_with("f16") || modifier.starts_with("bf16") || modifier == "f32" ||
         modifier == "f64";
}

void take_in(KernelTraits& traits, const ptx::Instruction& instruction) {
  if (instruction.opcode == "atom" || instruction.opcode == "red") {
    traits.uses_atomics = true;
    traits.adds_floats_atomically |=
        instruction.has("add") && std::ranges::any_of(instruction.modifiers, is_float_type);
  }
  for (const ptx::Operand& operand : instruction.operands) {
    traits.reads_clock_or_place |= operand.is(Kind::Special) && is_clock_or_place(operand.name);
    traits.prints |= operand.is(Kind::Symbol) && operand.name == "vprintf";
  }
}

// A call through a pointer may reach any function.
std::vector<const ptx::Function*> callees_of(const ptx::Module& module, const ptx::Instruction& call) {
  const ptx::Operand& callee = call.operands.at(1);
  if (callee.is(Kind::Symbol)) return {module.function(callee.name)};
  std::vector<const ptx::Function*> all;
  for (const ptx::Function& function : module.functions) {
    if (!function.is_kernel) all.push_back(&function);
  }
  return all;
}

}  // namespace

KernelTraits traits_of(const ptx::Module& module, std::string_view kernel) {
  KernelTraits traits;
  std::set<const ptx::Function*> seen = {nullptr};
  for (std::vector waiting = {module.function(kernel)}; !waiting.empty();) {
    const ptx::Function* function = waiting.back();
    waiting.pop_back();
    if (!seen.insert(function).second) continue;
    for (const ptx::Block& block : function->blocks) {
      for (const ptx::Instruction& instruction : block.code) {
        take_in(traits, instruction);
        if (instruction.opcode == "call")
          std::ranges::copy(callees_of(module, instruction), std::back_inserter(waiting));
      }
    }
  }
  return traits;
}

}  // namespace longhaul::check
