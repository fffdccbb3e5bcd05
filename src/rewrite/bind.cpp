#include "rewrite/bind.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ptx/symbols.h"
#include "rewrite/ir/edit.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

constexpr std::uint64_t kConstantBankBytes = 64 << 10;
constexpr std::int64_t kFirstInventedPointer = 0x7000'0000;
constexpr std::uint64_t kConstantHeadroom = 8 << 10;

bool makes_generic_constants(const ptx::Module& module) {
  bool found = false;
  for (const Function& function : module.functions) {
    for_each_instruction(function, [&](const Instruction& instruction) {
      found = found || (instruction.opcode == "cvta" && instruction.has("const"));
    });
  }
  return found;
}

void read_constants_as_global(Function& function) {
  for_each_instruction(function, [](Instruction& instruction) {
    const auto space = std::ranges::find(instruction.modifiers, "const");
    if (space == instruction.modifiers.end() || instruction.opcode == "isspacep") return;
    *space = "global";
    if (instruction.opcode == "ld") instruction.modifiers.insert(space + 1, "nc");
  });
}

// This test spares most kernels a scan of the whole original module.
bool takes_function_addresses(const ptx::Module& companion) {
  std::unordered_set<std::string_view> variables;
  for (const ptx::Variable& variable : companion.variables) variables.insert(variable.name);
  bool mentions = false;
  for (const Function& function : companion.functions) {
    ptx::for_each_own_variable(function,
                               [&](const ptx::Variable& variable) { variables.insert(variable.name); });
    for_each_instruction(function, [&](const Instruction& instruction) {
      if (instruction.opcode == "call") return;
      for_each_operand_of(instruction, Operand::Kind::Symbol, [&](const Operand& symbol) {
        mentions = mentions || !variables.contains(symbol.name);
      });
    });
  }
  return mentions;
}

// Returns true if another kernel could make or call a pointer that passes between it and `kernel`.
bool others_use_pointers(const ptx::Module& original, const std::string& kernel) {
  return std::ranges::any_of(original.functions, [&](const Function& other) {
    if (!other.is_kernel || other.name == kernel) return false;
    bool uses = false;
    const ptx::Module reached = extract_kernel(original, other.name);
    for (const Function& function : reached.functions) {
      for_each_instruction(function, [&](const Instruction& instruction) {
        uses = uses || uses_function_pointer(instruction, original);
      });
    }
    return uses;
  });
}

// A pointer is read from a virtual table if possible, because such a table is never written and so still
// holds what its initialiser says.
std::unordered_map<std::string, Binding> function_bindings(const ptx::Module& original) {
  std::unordered_map<std::string, Binding> bindings;
  for (const std::string& name : address_taken_functions(original)) {
    bindings.try_emplace(name, Binding{.kind = Binding::Kind::Function,
                                       .name = name,
                                       .mention = static_cast<std::uint32_t>(bindings.size())});
  }
  for (const ptx::Variable& variable : original.variables) {
    const bool is_table = variable.name.starts_with("_ZTV");

    for (const ptx::Relocation& relocation : variable.relocations) {
      const auto found = bindings.find(relocation.symbol);
      if (found == bindings.end() || relocation.byte.value_or(0) != 0) continue;
      if (!is_table && !found->second.holder.empty()) continue;
      found->second.holder_may_change = !is_table;
      found->second.holder = variable.name;
      found->second.holder_offset = relocation.offset;
    }
  }
  return bindings;
}

}  // namespace

bool is_literal(const ptx::Variable& variable) {
  const std::string& name = variable.name;
  return variable.relocations.empty() && variable.linkage == ptx::Linkage::Internal &&
         (name.starts_with("$str") || name.starts_with("_$_str") || name.starts_with("__cudart_") ||
          name.starts_with("__unnamed_") || name.starts_with("__const_$"));
}

SharedWithOriginal bind_to_original(ptx::Module& companion, const ptx::Module& original, bool literals_too) {
  SharedWithOriginal result;
  const bool constants_as_global = makes_generic_constants(companion);
  std::unordered_map<std::string, Binding> bindable;
  if (takes_function_addresses(companion)) bindable = function_bindings(original);
  std::uint64_t constant_bytes = 0;
  std::erase_if(companion.variables, [&](ptx::Variable& variable) {
    if (variable.space == Space::Const && constants_as_global) variable.space = Space::Global;
    if (variable.space == Space::Const) constant_bytes += variable.bytes();
    if ((is_literal(variable) && !literals_too) ||
        (variable.space != Space::Global && variable.space != Space::Const))
      return false;
    if (variable.space == Space::Global) {
      bindable[variable.name] = {Binding::Kind::Variable, variable.name};
      return true;
    }
    result.constants.push_back({variable.name, variable.bytes()});
    variable = byte_array(variable.name, Space::Const, variable.bytes(), variable.effective_alignment());
    variable.linkage = ptx::Linkage::Visible;
    return false;
  });

  const Space space = constant_bytes + kConstantHeadroom <= kConstantBankBytes ? Space::Const : Space::Global;
  ptx::Variable table = byte_array(std::string(kBindingTable), space, 0, 8);
  std::unordered_map<std::string, std::int64_t> offsets;
  std::unordered_map<std::string, std::int64_t> invented;
  std::optional<bool> shared;
  const auto is_private = [&] {
    if (!shared) shared = others_use_pointers(original, companion.functions.back().name);
    return !*shared;
  };
  for (Function& function : companion.functions) {
    if (constants_as_global) read_constants_as_global(function);
    if (bindable.empty()) continue;
    replace_symbols(function, [&](Builder& build, const std::string& name) -> std::optional<Value> {
      const auto binding = bindable.find(name);
      if (binding == bindable.end()) return std::nullopt;
      if (binding->second.kind == Binding::Kind::Function && binding->second.holder.empty() && is_private()) {
        // No other code can make or use this pointer, so any distinct value will do.
        const auto number = invented.try_emplace(name, invented.size()).first->second;
        return build.copy(Value(kFirstInventedPointer + (8 * number)).as(Type::U64));
      }
      const auto [entry, is_new] = offsets.try_emplace(name, 8 * result.bindings.size());
      if (is_new) result.bindings.push_back(binding->second);
      return build.load(Type::U64, at(table, entry->second));
    });
  }
  table.length = 8 * result.bindings.size();
  table.linkage = ptx::Linkage::Visible;
  if (!result.bindings.empty()) companion.variables.push_back(table);
  return result;
}

}  // namespace longhaul::rewrite
