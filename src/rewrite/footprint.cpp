#include "rewrite/footprint.h"

#include <algorithm>

#include "ptx/instructions.h"
#include "rewrite/bind.h"
#include "rewrite/ir/extract.h"
#include "rewrite/ir/flow.h"
#include "rewrite/prepare/support.h"

namespace longhaul::rewrite {
namespace {

// Returns 0 unless the instruction loads from a fixed offset of a symbol.
std::int64_t bytes_loaded_from_symbol(const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  const std::optional<Type> type = ptx::type_of(instruction);
  if (instruction.opcode != "ld" || !type || operands.size() != 2 || operands[1].elements.size() != 1 ||
      !operands[1].elements[0].is(Operand::Kind::Symbol)) {
    return 0;
  }
  return ptx::size_of(*type) * std::max<std::int64_t>(std::ssize(operands[0].elements), 1);
}

void find_read_bytes(const Function& kernel, Footprint& footprint) {
  const std::vector<ptx::Variable>& parameters = kernel.signature.parameters;
  const ptx::ParameterLayout layout = ptx::lay_out(parameters);
  for (std::size_t i = 0; i < parameters.size(); ++i)
    footprint.parameters.push_back({layout.offsets[i], static_cast<std::uint32_t>(parameters[i].bytes())});
  footprint.read_bytes.resize(layout.bytes);

  for_each_instruction(kernel, [&](const Instruction& instruction) {
    for_each_operand_of(instruction, Operand::Kind::Symbol, [&](const Operand& symbol) {
      const auto found = std::ranges::find(parameters, symbol.name, &ptx::Variable::name);
      if (found == parameters.end()) return;
      const Parameter& parameter = footprint.parameters[found - parameters.begin()];
      const std::int64_t loaded = bytes_loaded_from_symbol(instruction);
      const std::int64_t first =
          parameter.offset + (loaded ? instruction.operands[1].value + symbol.value : 0);
      const std::int64_t end =
          std::min<std::int64_t>(first + (loaded ? loaded : parameter.bytes), layout.bytes);
      for (std::int64_t byte = std::max<std::int64_t>(first, 0); byte < end; ++byte)
        footprint.read_bytes[byte] = true;
    });
  });
}

}  // namespace

Footprint footprint_of(const ptx::Module& module, std::string_view kernel) {
  const ptx::Module reached = extract_kernel(module, kernel);
  Footprint footprint;
  find_read_bytes(reached.functions.back(), footprint);
  for (const ptx::Variable& variable : reached.variables) {
    if (variable.space == Space::Global || variable.space == Space::Const)
      (is_literal(variable) ? footprint.uses_literals : footprint.uses_module_state) = true;
  }
  for (const Function& function : reached.functions) {
    if (!function.is_defined() || function.unreadable) {
      footprint.prints |= function.name == "vprintf";
      footprint.uses_heap |= function.name == "malloc" || function.name == "free";
      if (!is_system_call(function.name)) footprint.external_call = function.name;
    }
    for_each_instruction(function, [&](const Instruction& instruction) {
      footprint.uses_module_state |= uses_function_pointer(instruction, module);
      if (instruction.opcode != "cvta") return;
      footprint.uses_windows |= std::ranges::any_of(instruction.modifiers, [](const std::string& space) {
        return space == "local" || space.starts_with("shared");
      });
    });
  }
  return footprint;
}

}  // namespace longhaul::rewrite
