// Each file of this folder holds one family of instructions: how they are decoded, and what they do.
#pragma once

#include <string_view>
#include <vector>

#include "interpreter/decoder.h"

namespace longhaul::interpreter {

using DecodeFunction = void (*)(Decoder& decoder);

struct Opcode {
  std::string_view name;
  DecodeFunction decode;
};
using Opcodes = std::vector<Opcode>;

// Null for an opcode that no family has.
DecodeFunction find_opcode(const ptx::Instruction& instruction);

// Tried first when an instruction has a floating-point type.
Opcodes float_opcodes();

Opcodes async_copy_opcodes();
Opcodes atomic_opcodes();
Opcodes barrier_opcodes();
Opcodes bit_opcodes();
Opcodes collective_opcodes();
Opcodes compare_opcodes();
Opcodes control_opcodes();
Opcodes convert_opcodes();
Opcodes integer_opcodes();
Opcodes matrix_opcodes();
Opcodes move_opcodes();
Opcodes texture_opcodes();

}  // namespace longhaul::interpreter
