#include "ptx/symbols.h"

#include <utility>

namespace longhaul::ptx {
namespace {

void apply_new_name(const NameMap& new_names, std::string& name) {
  if (const auto found = new_names.find(name); found != new_names.end()) name = found->second;
}

}  // namespace

NameSet module_level_names(const Module& module) {
  NameSet names;
  for (const Variable& variable : module.variables) names.insert(variable.name);
  for (const Function& function : module.functions) names.insert(function.name);
  return names;
}

std::string UniqueNames::claim(const std::string& wanted) {
  std::string name = wanted;
  while (reserved_->contains(name) || !last_suffix_.emplace(name, 0).second) {
    name = wanted + '$' + std::to_string(++last_suffix_[wanted]);
  }
  return name;
}

void rename_own_variables(Function& function, const NameSet& reserved) {
  UniqueNames names(reserved);
  NameMap new_names;
  for_each_own_variable(function, [&](Variable& variable) {
    std::string name = names.claim(variable.name.substr(0, variable.name.find(kScopeMark)));
    if (name != variable.name) new_names[variable.name] = name;
    variable.name = std::move(name);
  });
  if (new_names.empty()) return;
  for_each_symbol_use(function, [&](std::string& name) { apply_new_name(new_names, name); });
}

void redirect_uses(Module& module, const NameMap& new_names) {
  if (new_names.empty()) return;
  for (Variable& variable : module.variables) {
    for (Relocation& relocation : variable.relocations) apply_new_name(new_names, relocation.symbol);
  }
  for (Function& function : module.functions) {
    for_each_symbol_use(function, [&](std::string& name) { apply_new_name(new_names, name); });
  }
}

}  // namespace longhaul::ptx
