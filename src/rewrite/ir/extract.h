// Copies one kernel, and what it reaches, into a module of its own.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ptx/ir.h"

namespace longhaul::rewrite {

// The kernel is the last function. Every indirect call has the List of functions that it may reach, and only
// local variables and parameters are left inside functions.
ptx::Module extract_kernel(const ptx::Module& module, std::string_view kernel);

// The functions whose address is taken anywhere, in order of first mention.
std::vector<std::string> address_taken_functions(const ptx::Module& module);

// Whether it calls through a pointer, or takes the address of a function or kernel of `module`.
bool uses_function_pointer(const ptx::Instruction& instruction, const ptx::Module& module);

// The functions that `call`, from an extracted module, may reach.
std::vector<std::string> callees_of(const ptx::Instruction& call);

template <class FunctionType, class Visitor>
void for_each_instruction(FunctionType& function, const Visitor& visit) {
  for (auto& block : function.blocks) {
    for (auto& instruction : block.code) visit(instruction);
  }
}

template <class InstructionType, class Visitor>
void for_each_operand_of(InstructionType& instruction, ptx::Operand::Kind kind, const Visitor& visit) {
  for (auto& operand : instruction.operands) {
    ptx::for_each_operand(operand, [&](auto& part) {
      if (part.is(kind)) visit(part);
    });
  }
}

}  // namespace longhaul::rewrite
