#include "rewrite/resume/hoist.h"

#include <algorithm>
#include <utility>

#include "ptx/instructions.h"
#include "rewrite/ir/extract.h"

namespace longhaul::rewrite {
namespace {

// Floating-point arithmetic stays in its block, where ptxas decides what to fuse.
bool may_move(const Instruction& instruction, const ptx::Semantics& semantics) {
  if (instruction.guard) return false;
  bool stable = true;
  for_each_operand_of(instruction, Operand::Kind::Special, [&](const Operand& special) {
    stable = stable && ptx::classify_special(special.name) == ptx::SpecialRegister::Stable;
  });
  if (instruction.opcode == "mov") return stable;
  if (instruction.opcode == "ld") return instruction.has("param");
  return stable && semantics.pure && !ptx::is_float(ptx::type_of(instruction).value_or(Type::F32));
}

class Hoister {
 public:
  explicit Hoister(SlicedKernel& kernel)
      : kernel_(kernel),
        graph_(kernel.function),
        writes_(kernel.function.registers.size()),
        invariant_(writes_.size()),
        holds_parameter_(writes_.size()),
        wanted_(writes_.size()) {}

  RegisterSet run() {
    for_each_instruction(kernel_.function, [&](const Instruction& instruction) {
      ptx::for_each_written(instruction, ptx::semantics_of(instruction),
                            [&](RegisterId id) { ++writes_[id]; });
    });
    const std::vector<Position> candidates = find_invariants();
    const Liveness liveness(kernel_.function, graph_, &invariant_);
    for (const Site& site : kernel_.sites) {
      for (const RegisterId id : liveness.on_entry(site.resume)) wanted_[id] = true;
    }
    return move_wanted(candidates);
  }

 private:
  Instruction& at(Position position) const {
    return kernel_.function.blocks[position.block].code[position.index];
  }

  // Compilers read the fields of a structure through a register that holds its address.
  bool is_kernel_parameter(const Operand& address) const {
    if (address.is(Operand::Kind::Register)) return holds_parameter_[address.id];
    return std::ranges::any_of(kernel_.function.signature.parameters,
                               [&](const ptx::Variable& each) { return each.name == address.name; });
  }

  // Returns the invariant instructions, each after those whose results it reads.
  std::vector<Position> find_invariants() {
    for (const Value& index : kernel_.frame.block_index) invariant_[index.id()] = true;
    std::vector<Position> found;
    for (const BlockId block : graph_.order()) {
      for (std::size_t index = 0; index < kernel_.function.blocks[block].code.size(); ++index) {
        const Instruction& instruction = at({block, index});
        const ptx::Semantics semantics = ptx::semantics_of(instruction);
        if (!semantics.writes_first_operand) continue;
        bool invariant = true;
        ptx::for_each_read(instruction, semantics,
                           [&](RegisterId id) { invariant = invariant && invariant_[id]; });
        ptx::for_each_written(instruction, semantics, [&](RegisterId id) {
          invariant = invariant && writes_[id] == 1 && !kernel_.frame.holds(id);
        });
        if (!invariant || !may_move(instruction, semantics)) continue;
        if (instruction.opcode == "ld" && !is_kernel_parameter(instruction.operands[1].elements[0])) continue;
        const bool adds_constant =
            instruction.opcode == "add" && instruction.operands[2].is(Operand::Kind::Integer);
        ptx::for_each_written(instruction, semantics, [&](RegisterId id) {
          invariant_[id] = true;
          holds_parameter_[id] = (instruction.opcode == "mov" || adds_constant) &&
                                 instruction.operands[0].is(Operand::Kind::Register) &&
                                 is_kernel_parameter(instruction.operands[1]);
        });
        found.push_back({block, index});
      }
    }
    return found;
  }

  RegisterSet move_wanted(const std::vector<Position>& candidates) {
    RegisterSet registers;
    std::vector<Instruction> moved;
    for (std::size_t i = candidates.size(); i-- > 0;) {
      Instruction& instruction = at(candidates[i]);
      const ptx::Semantics semantics = ptx::semantics_of(instruction);
      bool wanted = false;
      ptx::for_each_written(instruction, semantics, [&](RegisterId id) { wanted = wanted || wanted_[id]; });
      if (!wanted) continue;
      ptx::for_each_written(instruction, semantics, [&](RegisterId id) { registers.push_back(id); });
      ptx::for_each_read(instruction, semantics, [&](RegisterId id) { wanted_[id] = true; });
      moved.push_back(std::exchange(instruction, {}));
    }
    for (ptx::Block& block : kernel_.function.blocks)
      std::erase_if(block.code, [](const Instruction& each) { return each.opcode.empty(); });
    std::vector<Instruction>& top = kernel_.function.blocks[kernel_.top].code;
    top.insert(top.begin(), std::make_move_iterator(moved.rbegin()), std::make_move_iterator(moved.rend()));
    std::ranges::sort(registers);
    return registers;
  }

  SlicedKernel& kernel_;
  FlowGraph graph_;
  std::vector<std::uint32_t> writes_;
  std::vector<bool> invariant_;
  std::vector<bool> holds_parameter_;
  std::vector<bool> wanted_;
};

}  // namespace

RegisterSet hoist_invariants(SlicedKernel& kernel) {
  return kernel.sites.empty() ? RegisterSet{} : Hoister(kernel).run();
}

}  // namespace longhaul::rewrite
