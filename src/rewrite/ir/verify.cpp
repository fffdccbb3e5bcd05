#include "rewrite/ir/verify.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_set>

#include "ptx/instructions.h"
#include "ptx/printer.h"
#include "rewrite/ir/extract.h"
#include "rewrite/ir/flow.h"
#include "rewrite/ir/verify_instruction.h"

namespace longhaul::rewrite {
namespace {

using DeclaredNames = std::unordered_set<std::string_view>;

// A guarded `trap` may stand anywhere, since no pass takes it for an edge of the flow graph.
bool transfers_control(const Instruction& instruction) {
  return ptx::ends_block(instruction) && !(instruction.guard && instruction.opcode == "trap");
}

bool is_unguarded_terminator(const Instruction& instruction) {
  return ptx::ends_block(instruction) && !instruction.guard;
}

class FunctionVerifier {
 public:
  FunctionVerifier(const PassOutput& output, const DeclaredNames& module_names, const Function& function)
      : output_(output), module_names_(module_names), function_(function) {}

  Result<void> run() {
    if (auto checked = check_declarations(); !checked) return checked;
    for (BlockId block = 0; block < function_.blocks.size(); ++block) {
      const std::vector<Instruction>& code = function_.blocks[block].code;
      for (std::size_t index = 0; index < code.size(); ++index) {
        if (auto checked = check_instruction(code, index); !checked)
          return fail("block {}, `{}`: {}", block, ptx::print(function_, code[index]),
                      checked.error().message);
      }
    }
    if (output_.form < Form::Normal || !function_.is_defined()) return {};
    if (output_.form == Form::Normal) return check_normal_blocks();
    const std::vector<Instruction>& last = function_.blocks.back().code;
    if (last.empty() || !is_unguarded_terminator(last.back()))
      return fail("control falls out of the last block");
    return {};
  }

 private:
  Result<void> check_declarations() {
    for (const auto* list :
         {&function_.signature.results, &function_.signature.parameters, &function_.variables}) {
      for (const ptx::Variable& variable : *list) {
        if (variable.space != Space::Reg) {
          if (!own_names_.insert(variable.name).second) return fail("{} is declared twice", variable.name);
        } else if (variable.register_id >= function_.registers.size()) {
          return fail("the register {} of a parameter is not declared", variable.register_id);
        }
      }
    }
    return {};
  }

  Result<void> check_instruction(const std::vector<Instruction>& code, std::size_t index) const {
    const Instruction& instruction = code[index];
    if (auto checked = verify_references(function_, instruction); !checked) return checked;
    if (auto checked = check_symbols(instruction); !checked) return checked;
    if (output_.form == Form::Extracted) return {};

    if (auto checked = verify_operands(function_, instruction); !checked) return checked;
    const bool is_call = instruction.opcode == "call";
    if (auto checked = is_call ? check_call(instruction) : Result<void>(); !checked) return checked;
    if (output_.form == Form::AsWritten) return {};

    if (instruction.guard &&
        (is_call || ptx::semantics_of(instruction).synchronises != ptx::Synchronises::Nothing))
      return fail("a call or a synchronising instruction has a guard");
    const bool starts_pair = index + 2 == code.size() && instruction.guard && instruction.opcode == "bra" &&
                             code.back().opcode == "bra";
    if (transfers_control(instruction) && index + 1 != code.size() && !starts_pair)
      return fail("it ends the block, but more code follows");
    return {};
  }

  Result<void> check_symbols(const Instruction& instruction) const {
    Result<void> result;
    for_each_operand_of(instruction, Operand::Kind::Symbol, [&](const Operand& symbol) {
      if (own_names_.contains(symbol.name) || module_names_.contains(symbol.name)) return;
      if (output_.form != Form::Bound && output_.original.function(symbol.name) != nullptr) return;
      result = fail("{} is not declared", symbol.name);
    });
    return result;
  }

  Result<void> check_call(const Instruction& call) const {
    const Operand& results = call.operands[0];
    const Operand& arguments = call.operands[2];
    if (!results.is(Operand::Kind::List) || !arguments.is(Operand::Kind::List))
      return fail("its results and its arguments must be lists");
    for (const std::string& name : callees_of(call)) {
      const Function* callee = output_.module.function(name);
      if (callee == nullptr) return fail("the module has no function {}", name);
      if (results.elements.size() != callee->signature.results.size() ||
          arguments.elements.size() != callee->signature.parameters.size())
        return fail("it does not match the signature of {}", name);
    }
    return {};
  }

  Result<void> check_normal_blocks() const {
    const FlowGraph graph(function_);
    for (BlockId block = 0; block < graph.size(); ++block) {
      const std::vector<Instruction>& code = function_.blocks[block].code;
      if (code.empty() ? graph.rank(block) != kNone : !is_unguarded_terminator(code.back()))
        return fail("block {} has no terminator", block);
    }
    if (!graph.predecessors(0).empty())
      return fail("block {} branches to the entry", graph.predecessors(0)[0]);
    return {};
  }

  const PassOutput& output_;
  const DeclaredNames& module_names_;
  const Function& function_;
  DeclaredNames own_names_;
};

Result<void> verify_module(const PassOutput& output) {
  const ptx::Module& module = output.module;
  if (module.functions.empty() || !module.functions.back().is_kernel)
    return fail("the kernel is not the last function");
  DeclaredNames names;
  for (const ptx::Variable& variable : module.variables) {
    if (!names.insert(variable.name).second) return fail("{} is declared twice", variable.name);
  }
  for (const Function& function : module.functions) {
    if (!names.insert(function.name).second) return fail("{} is declared twice", function.name);
  }
  for (const Function& function : module.functions) {
    if (auto checked = FunctionVerifier(output, names, function).run(); !checked)
      return fail("in {}, {}", function.name, checked.error().message);
  }
  return {};
}

}  // namespace

Result<void> verify(const PassOutput& output) {
  const Result<void> checked = verify_module(output);
  if (checked) return {};
  return fail("the pass {} broke the IR: {}", output.pass, checked.error().message);
}

}  // namespace longhaul::rewrite
