#include "interpreter/layout.h"

#include <algorithm>
#include <cstdlib>
#include <unordered_set>
#include <utility>

#include "interpreter/address_map.h"
#include "interpreter/symbols.h"

namespace longhaul::interpreter {
namespace {

using ptx::Space;

template <class Visitor>
void for_each_instruction(const ptx::Function& function, const Visitor& visit) {
  for (const ptx::Block& block : function.blocks) {
    for (const ptx::Instruction& instruction : block.code) visit(instruction);
  }
}

std::vector<const ptx::Function*> callees_of(const ptx::Function& function, const Symbols& symbols) {
  std::vector<const ptx::Function*> callees;
  bool indirect = false;
  for_each_instruction(function, [&](const ptx::Instruction& instruction) {
    if (instruction.opcode != "call" || instruction.operands.size() < 2) return;
    const ptx::Operand& target = instruction.operands[1];
    if (target.is(ptx::Operand::Kind::Symbol)) {
      callees.push_back(symbols.function(target.name));
    } else {
      indirect = true;
    }
  });
  if (indirect) callees.insert(callees.end(), symbols.pointed_to.begin(), symbols.pointed_to.end());
  std::erase_if(callees, [](const ptx::Function* callee) { return callee == nullptr || callee->is_kernel; });
  return callees;
}

std::vector<const ptx::Function*> reached_in_post_order(const ptx::Function& kernel, const Symbols& symbols) {
  std::vector<const ptx::Function*> order;
  std::unordered_set<const ptx::Function*> seen = {&kernel};
  std::vector<std::pair<const ptx::Function*, std::vector<const ptx::Function*>>> path;
  path.emplace_back(&kernel, callees_of(kernel, symbols));
  while (!path.empty()) {
    auto& [function, callees] = path.back();
    if (callees.empty()) {
      order.push_back(function);
      path.pop_back();
      continue;
    }
    const ptx::Function* callee = callees.back();
    callees.pop_back();
    if (seen.insert(callee).second) path.emplace_back(callee, callees_of(*callee, symbols));
  }
  return order;
}

// Shared variables are only entered here. They get their addresses once the whole kernel is known.
void place(FunctionLayout& layout, const ptx::Variable& variable, const Symbols& symbols) {
  if (layout.names.contains(variable.name)) return;
  if (variable.space == Space::Local || variable.space == Space::Param) {
    const std::uint32_t least = variable.space == Space::Param ? 8 : 1;
    const std::uint32_t alignment = std::max(variable.effective_alignment(), least);
    const std::uint64_t offset = align_up(layout.frame_bytes, alignment);
    layout.names[variable.name] = {&variable, Space::Local, true, offset};
    layout.frame_bytes = offset + variable.bytes();
    layout.frame_alignment = std::max(layout.frame_alignment, alignment);
  } else if (variable.space == Space::Shared) {
    layout.names[variable.name] = {&variable, Space::Shared};
  } else if (const std::optional<Address> address = symbols.address_of(&variable)) {
    layout.names[variable.name] = {&variable, variable.space, false, *address};
  }
}

FunctionLayout lay_out_function(const ptx::Function& function, const Symbols& symbols) {
  FunctionLayout layout{&function};
  const std::vector<ptx::Variable>& parameters = function.signature.parameters;
  if (function.is_kernel) {
    const ptx::ParameterLayout buffer = ptx::lay_out(parameters);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      layout.names[parameters[i].name] = {&parameters[i], Space::Param, false,
                                          kParameterBase + buffer.offsets[i]};
    }
  }
  for (const ptx::Variable& variable : parameters) place(layout, variable, symbols);
  for (const ptx::Variable& variable : function.signature.results) place(layout, variable, symbols);

  std::unordered_set<std::string_view> mentioned;
  const auto note = [&](const ptx::Operand& operand) {
    if (!operand.is(ptx::Operand::Kind::Symbol) || !mentioned.insert(operand.name).second) return;
    if (const ptx::Variable* variable = symbols.variable(operand.name)) place(layout, *variable, symbols);
  };
  for_each_instruction(function, [&](const ptx::Instruction& instruction) {
    for (const ptx::Operand& operand : instruction.operands) ptx::for_each_operand(operand, note);
  });
  for (const ptx::Variable& variable : function.variables) {
    if (mentioned.contains(variable.name)) place(layout, variable, symbols);
  }
  return layout;
}

// Returns the static bytes, which is also where dynamic shared memory starts.
std::uint64_t place_shared(std::vector<FunctionLayout>& functions, const ptx::Module& module) {
  std::unordered_map<const ptx::Variable*, std::vector<Placement*>> uses;
  for (FunctionLayout& function : functions) {
    for (auto& [name, placement] : function.names) {
      if (placement.space == Space::Shared) uses[placement.variable].push_back(&placement);
    }
  }
  std::uint64_t end = kSharedBase;
  std::uint32_t dynamic_alignment = 1;
  std::vector<Placement*> dynamic;
  const auto place_all = [&](const std::vector<ptx::Variable>& variables) {
    for (const ptx::Variable& variable : variables) {
      const auto found = uses.find(&variable);
      if (found == uses.end()) continue;
      if (variable.linkage == ptx::Linkage::Extern) {
        dynamic_alignment = std::max({dynamic_alignment, variable.effective_alignment(), 16U});
        dynamic.insert(dynamic.end(), found->second.begin(), found->second.end());
        continue;
      }
      end = align_up(end, variable.effective_alignment());
      for (Placement* use : found->second) use->address = end;
      end += variable.bytes();
    }
  };
  place_all(module.variables);
  for (const FunctionLayout& function : functions) place_all(function.function->variables);
  end = align_up(end, dynamic_alignment);
  for (Placement* use : dynamic) use->address = end;
  return end - kSharedBase;
}

std::optional<Dim3> shape_in(const ptx::Directive* directive) {
  if (directive == nullptr) return std::nullopt;
  Dim3 shape = {1, 1, 1};
  for (std::size_t i = 0; i < std::min(shape.size(), directive->arguments.size()); ++i) {
    shape[i] = static_cast<std::uint32_t>(
        std::min(std::strtoul(directive->arguments[i].c_str(), nullptr, 0), 1024UL));
  }
  return shape;
}

void note_signature(KernelFacts& facts, const ptx::Function& kernel) {
  const ptx::ParameterLayout buffer = ptx::lay_out(kernel.signature.parameters);
  for (std::size_t i = 0; i < buffer.offsets.size(); ++i) {
    facts.parameters.push_back(
        {buffer.offsets[i], static_cast<std::uint32_t>(kernel.signature.parameters[i].bytes())});
  }
  facts.parameter_bytes = buffer.bytes;
  facts.required_block = shape_in(kernel.directive("reqntid"));
  for (const std::optional<Dim3>& most : {facts.required_block, shape_in(kernel.directive("maxntid"))}) {
    if (!most) continue;
    facts.max_threads_per_block = std::min(facts.max_threads_per_block, (*most)[0] * (*most)[1] * (*most)[2]);
  }
}

}  // namespace

KernelLayout lay_out_kernel(const LoadedModule& module, const ptx::Function& kernel) {
  KernelLayout layout;
  for (const ptx::Function* function : reached_in_post_order(kernel, module.symbols())) {
    const FunctionLayout& added =
        layout.functions.emplace_back(lay_out_function(*function, module.symbols()));
    layout.stack_bytes += added.frame_bytes + 2 * std::uint64_t{added.frame_alignment};
    for (const auto& [name, placement] : added.names) {
      if (placement.variable->space == Space::Local) layout.facts.local_bytes += placement.variable->bytes();
    }
  }
  layout.facts.static_shared_bytes = place_shared(layout.functions, module.source());
  layout.facts.constant_bytes = module.symbols().constant_bytes;
  note_signature(layout.facts, kernel);
  return layout;
}

}  // namespace longhaul::interpreter
