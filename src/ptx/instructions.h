// The one table of what each instruction reads, writes and synchronises.
#pragma once

#include <cstdint>
#include <string_view>

#include "ptx/ir.h"

namespace longhaul::ptx {

enum class Synchronises : std::uint8_t {
  Nothing,
  Block,           // A barrier for every thread of the block that has not exited.
  CountedThreads,  // A barrier with a thread count, or an arrival at one.
  MaskedLanes,     // Waits for the lanes in its last operand.
  WholeWarp,       // `.sync.aligned`: the warp executes it as one.
  ActiveLanes,     // Waits for nobody, but its result shows which lanes are converged.
};

// State outside registers and memory that the instruction touches.
enum class Feature : std::uint8_t {
  None,
  AsyncCopy,
  Mbarrier,
  BulkCopy,
  Warpgroup,
  TensorMemory,
  Cluster,
  Stack
};

struct Semantics {
  bool known = false;
  bool writes_first_operand = false;  // Every other register named is read.
  bool reads_carry = false;
  bool writes_carry = false;
  bool pure = false;  // Cheap, cannot fault, and depends on its operands alone.
  Synchronises synchronises = Synchronises::Nothing;
  Feature feature = Feature::None;
  std::uint32_t cost = 1;  // A pessimistic time on a full GPU, in integer additions.
};

Semantics semantics_of(const Instruction& instruction);

enum class SpecialRegister : std::uint8_t {
  Unknown,
  Stable,        // The same for a thread in every launch with the same block shape.
  Launch,        // Describes the launch or the block's place in it.
  Cycles,        // Counts one multiprocessor's cycles.
  Varying,       // May change at any moment anyway.
  GroupScratch,  // Where cooperative groups may use reserved shared memory.
  Cluster,
};

SpecialRegister classify_special(std::string_view name);

// The last modifier that names a type.
std::optional<Type> type_of(const Instruction& instruction);

template <class InstructionType, class Visitor>
void for_each_written(InstructionType& instruction, const Semantics& semantics, const Visitor& visit) {
  if (!semantics.writes_first_operand || instruction.operands.empty()) return;
  for_each_operand(instruction.operands[0], [&](auto& operand) {
    if (operand.is(Operand::Kind::Register)) visit(operand.id);
  });
}

template <class InstructionType, class Visitor>
void for_each_read(InstructionType& instruction, const Semantics& semantics, const Visitor& visit) {
  if (instruction.guard) visit(instruction.guard->predicate);
  for (std::size_t i = semantics.writes_first_operand ? 1 : 0; i < instruction.operands.size(); ++i) {
    for_each_operand(instruction.operands[i], [&](auto& operand) {
      if (operand.is(Operand::Kind::Register)) visit(operand.id);
    });
  }
}

}  // namespace longhaul::ptx
