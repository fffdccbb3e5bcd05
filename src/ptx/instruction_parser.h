#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/ir.h"
#include "ptx/labels.h"
#include "ptx/lexer.h"
#include "ptx/scopes.h"

namespace longhaul::ptx::syntax {

// Reads the instructions of one function, and numbers its registers in order of first use.
class InstructionParser {
 public:
  InstructionParser(Lexer& lexer, Scopes& scopes, Labels& labels, std::vector<Type>& registers)
      : lexer_(lexer), scopes_(scopes), labels_(labels), registers_(registers) {}

  Instruction parse();

  // The components of a vector have consecutive ids, from this one.
  RegisterId register_id(const Scopes::Found& found);

 private:
  Guard parse_guard();
  void parse_operands(Instruction& instruction);
  void parse_call(Instruction& instruction);
  Operand parse_call_list();
  Operand parse_call_targets();
  Operand parse_branch_targets();
  Operand copy_targets(const Meaning& meaning, const Token& name);

  Operand parse_operand(std::string_view opcode);
  Operand parse_address();
  Operand parse_vector_or_scalar();
  Operand parse_scalar();
  Operand parse_named();
  Operand parse_register(const Scopes::Found& found);
  Operand parse_special(const Token& name);
  Operand parse_array_element(std::string_view opcode);

  Lexer& lexer_;
  Scopes& scopes_;
  Labels& labels_;
  std::vector<Type>& registers_;
  std::unordered_map<std::uint64_t, RegisterId> register_ids_;
};

}  // namespace longhaul::ptx::syntax
