#include "interpreter/ops/opcodes.h"

#include <algorithm>
#include <unordered_map>

namespace longhaul::interpreter {
namespace {

using OpcodeTable = std::unordered_map<std::string_view, DecodeFunction>;

OpcodeTable table_of(std::initializer_list<Opcodes> families) {
  OpcodeTable table;
  for (const Opcodes& family : families) {
    for (const Opcode& opcode : family) table[opcode.name] = opcode.decode;
  }
  return table;
}

bool has_float_type(const ptx::Instruction& instruction) {
  return std::any_of(instruction.modifiers.begin(), instruction.modifiers.end(),
                     [](const std::string& modifier) {
                       return ptx::is_float(ptx::type_named(modifier).value_or(ptx::Type::Pred));
                     });
}

}  // namespace

DecodeFunction find_opcode(const ptx::Instruction& instruction) {
  // Never destroyed: a launch may still be decoding while the process exits.
  static const auto* const kFloat = new OpcodeTable(table_of({float_opcodes()}));
  static const auto* const kOther =
      new OpcodeTable(table_of({async_copy_opcodes(), atomic_opcodes(), barrier_opcodes(), bit_opcodes(),
                                collective_opcodes(), compare_opcodes(), control_opcodes(), convert_opcodes(),
                                integer_opcodes(), matrix_opcodes(), move_opcodes(), texture_opcodes()}));
  if (const auto found = kFloat->find(instruction.opcode);
      found != kFloat->end() && has_float_type(instruction)) {
    return found->second;
  }
  const auto found = kOther->find(instruction.opcode);
  return found == kOther->end() ? nullptr : found->second;
}

}  // namespace longhaul::interpreter
