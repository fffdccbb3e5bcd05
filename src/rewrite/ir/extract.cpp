#include "rewrite/ir/extract.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "rewrite/ir/builder.h"

namespace longhaul::rewrite {
namespace {

bool same_sizes(const std::vector<ptx::Variable>& a, const std::vector<ptx::Variable>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const ptx::Variable& x, const ptx::Variable& y) { return x.bytes() == y.bytes(); });
}

// The pragma only tunes speed, and ptxas rejects it in a kernel that is built as a companion is.
void drop_spilling_to_shared(Function& function) {
  for (ptx::Block& block : function.blocks) {
    std::erase_if(block.code, [](const Instruction& instruction) {
      return instruction.opcode == ".pragma" && instruction.has("enable_smem_spilling");
    });
  }
}

class Extractor {
 public:
  explicit Extractor(const ptx::Module& module) : module_(module) {
    for (const Function& function : module.functions) functions_[function.name] = &function;
    for (const ptx::Variable& variable : module.variables) variable_names_.insert(variable.name);
  }

  ptx::Module run(std::string_view kernel) {
    ptx::Module result = {.version = module_.version,
                          .target = module_.target,
                          .target_options = module_.target_options,
                          .address_size = module_.address_size,
                          .pragmas = module_.pragmas,
                          .files = module_.files};
    reach(std::string(kernel));
    while (!pending_.empty()) {
      Function function = *pending_.back();
      pending_.pop_back();
      drop_spilling_to_shared(function);
      lift_static_variables(function, result.variables);
      for_each_instruction(function, [&](Instruction& instruction) { scan(function, instruction); });
      result.functions.push_back(std::move(function));
    }
    std::reverse(result.functions.begin(), result.functions.end());
    for (const ptx::Variable& variable : module_.variables) {
      if (mentioned_.contains(variable.name)) result.variables.push_back(variable);
    }
    return result;
  }

 private:
  void reach(const std::string& name) {
    const auto found = functions_.find(name);
    if (found != functions_.end() && reached_.insert(name).second) pending_.push_back(found->second);
  }

  // Moves the function's static variables to module scope, because all inlined copies of it must share them.
  // A variable whose name is taken gets a new one.
  void lift_static_variables(Function& function, std::vector<ptx::Variable>& lifted) {
    std::unordered_map<std::string, std::string> renamed;
    std::vector<ptx::Variable> kept;
    for (const ptx::Variable& parameter : function.signature.parameters)
      variable_names_.insert(parameter.name);
    for (ptx::Variable& variable : function.variables) {
      if (variable.space == Space::Param) {
        kept.push_back(std::move(variable));
        continue;
      }
      if (!variable_names_.insert(variable.name).second) {
        variable.name = renamed[variable.name] = fmt::format("{}$lh{}", variable.name, ++renames_);
      }
      (variable.space == Space::Local ? kept : lifted).push_back(std::move(variable));
    }
    function.variables = std::move(kept);
    if (renamed.empty()) return;
    for_each_instruction(function, [&](Instruction& instruction) {
      for_each_operand_of(instruction, Operand::Kind::Symbol, [&](Operand& symbol) {
        if (const auto found = renamed.find(symbol.name); found != renamed.end()) symbol.name = found->second;
      });
    });
  }

  void scan(const Function& function, Instruction& instruction) {
    for_each_operand_of(instruction, Operand::Kind::Symbol,
                        [&](const Operand& symbol) { mentioned_.insert(symbol.name); });
    if (instruction.opcode != "call") return;
    if (instruction.operands.size() > 3 && instruction.operands[3].is(Operand::Kind::Integer)) {
      instruction.operands[3] = possible_targets(function.prototypes[instruction.operands[3].value]);
    }
    for (const std::string& callee : callees_of(instruction)) reach(callee);
  }

  Operand possible_targets(const ptx::Signature& prototype) {
    if (!address_taken_) address_taken_ = address_taken_functions(module_);
    Operand targets = group_operand(Operand::Kind::List, {});
    for (const std::string& name : *address_taken_) {
      const Function& function = *functions_.at(name);
      const bool fits = same_sizes(function.signature.parameters, prototype.parameters) &&
                        same_sizes(function.signature.results, prototype.results);
      if (!function.is_kernel && (fits || function.unreadable))
        targets.elements.push_back(symbol_operand(name));
    }
    return targets;
  }

  const ptx::Module& module_;
  std::unordered_map<std::string_view, const Function*> functions_;
  std::unordered_set<std::string> variable_names_;
  std::unordered_set<std::string> reached_;
  std::unordered_set<std::string> mentioned_;
  std::vector<const Function*> pending_;
  std::optional<std::vector<std::string>> address_taken_;
  std::uint32_t renames_ = 0;
};

}  // namespace

ptx::Module extract_kernel(const ptx::Module& module, std::string_view kernel) {
  return Extractor(module).run(kernel);
}

std::vector<std::string> address_taken_functions(const ptx::Module& module) {
  std::unordered_set<std::string_view> unseen;
  for (const Function& function : module.functions) unseen.insert(function.name);
  std::vector<std::string> names;
  const auto mention = [&](const std::string& name) {
    if (unseen.erase(name) != 0) names.push_back(name);
  };
  const auto scan_initialisers = [&](const std::vector<ptx::Variable>& variables) {
    for (const ptx::Variable& variable : variables) {
      for (const ptx::Relocation& relocation : variable.relocations) mention(relocation.symbol);
    }
  };
  scan_initialisers(module.variables);
  for (const Function& function : module.functions) {
    scan_initialisers(function.variables);
    for_each_instruction(function, [&](const Instruction& instruction) {
      if (instruction.opcode == "call") return;
      for_each_operand_of(instruction, Operand::Kind::Symbol,
                          [&](const Operand& symbol) { mention(symbol.name); });
    });
  }
  return names;
}

bool uses_function_pointer(const ptx::Instruction& instruction, const ptx::Module& module) {
  if (instruction.opcode == "call") return !instruction.operands[1].is(Operand::Kind::Symbol);
  bool names_function = false;
  for_each_operand_of(instruction, Operand::Kind::Symbol, [&](const Operand& symbol) {
    names_function = names_function || module.function(symbol.name) != nullptr;
  });
  return names_function;
}

std::vector<std::string> callees_of(const ptx::Instruction& call) {
  if (call.operands[1].is(Operand::Kind::Symbol)) return {call.operands[1].name};
  std::vector<std::string> names;
  if (call.operands.size() > 3) {
    for (const Operand& target : call.operands[3].elements) names.push_back(target.name);
  }
  return names;
}

}  // namespace longhaul::rewrite
