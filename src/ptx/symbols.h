// Walking and renaming the names of variables and functions.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "ptx/ir.h"

namespace longhaul::ptx {

// Calls `visit` on each name that the function's instructions and initialisers use.
template <class FunctionType, class Visitor>
void for_each_symbol_use(FunctionType& function, const Visitor& visit) {
  for (auto& variable : function.variables) {
    for (auto& relocation : variable.relocations) visit(relocation.symbol);
  }
  for (auto& block : function.blocks) {
    for (auto& instruction : block.code) {
      for (auto& operand : instruction.operands) {
        for_each_operand(operand, [&](auto& part) {
          if (part.is(Operand::Kind::Symbol)) visit(part.name);
        });
      }
    }
  }
}

// Calls `visit` on the function's results, parameters and variables, except those in registers.
template <class FunctionType, class Visitor>
void for_each_own_variable(FunctionType& function, const Visitor& visit) {
  for (auto* list : {&function.signature.results, &function.signature.parameters, &function.variables}) {
    for (auto& variable : *list) {
      if (variable.space != Space::Reg) visit(variable);
    }
  }
}

using NameSet = std::unordered_set<std::string>;
using NameMap = std::unordered_map<std::string, std::string>;

NameSet module_level_names(const Module& module);

// Hands out `name`, then `name$1`, `name$2` and so on.
class UniqueNames {
 public:
  explicit UniqueNames(const NameSet& reserved) : reserved_(&reserved) {}

  std::string claim(const std::string& wanted);

 private:
  const NameSet* reserved_;
  std::unordered_map<std::string, std::uint32_t> last_suffix_;
};

// The parser tells shadowed variables apart by this character and a number after their name.
constexpr char kScopeMark = '#';

// Gives the function's own variables distinct names outside `reserved`, with no scope mark.
void rename_own_variables(Function& function, const NameSet& reserved);

// Changes the uses of module-level names, but not their definitions.
void redirect_uses(Module& module, const NameMap& new_names);

}  // namespace longhaul::ptx
