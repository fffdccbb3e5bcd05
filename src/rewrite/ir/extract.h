// Extraction copies one kernel into a module of its own, with the functions that it can call and the
// variables that they name. Later passes edit that copy. Shared and global variables that are declared inside
// a function move to module scope, so that all inlined copies of the function use the same variable.
//
//   .global a;  .global b;                  .shared s;  .global a;
//   .func f { .shared s; uses a, s }   ->   .func f { uses a, s }
//   .entry k { call f; }                    .entry k { call f; }
//   .entry other { uses b }
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ptx/ir.h"

namespace longhaul::rewrite {

// Returns the extracted module, in which the kernel is the last function. Every indirect call has a List
// operand of the functions that it may reach. Functions declare only local and parameter variables.
ptx::Module extract_kernel(const ptx::Module& module, std::string_view kernel);

// Returns the functions whose address is taken anywhere in the module, in order of first mention.
std::vector<std::string> address_taken_functions(const ptx::Module& module);

// Returns true if the instruction calls through a pointer, or takes the address of a function or kernel of
// `module`.
bool uses_function_pointer(const ptx::Instruction& instruction, const ptx::Module& module);

// Returns the functions that `call` may reach. The call must be from an extracted module.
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
