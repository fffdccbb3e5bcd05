// Computes afresh, anywhere in the kernel, a value that depends only on constants, parameters and the
// thread's place in the grid. Unlike hoist.h it leaves the program's own definitions alone.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {

// An operand, as it is just before an instruction.
struct Reading {
  Operand operand;
  Position position;
};

// A snapshot. The reachable blocks must not change while it is in use.
class Recomputer {
 public:
  Recomputer(const Function& function, const FlowGraph& graph);

  // In reverse postorder.
  std::span<const Position> writes_of(RegisterId id) const {
    return {writes_.data() + first_write_[id], writes_.data() + first_write_[id + 1]};
  }
  // In the same block.
  std::optional<Position> last_write(RegisterId id, Position before) const;
  const Instruction& at(Position position) const {
    return function_.blocks[position.block].code[position.index];
  }

  bool can_recompute(const Reading& reading) const;
  // Only if it can.
  Operand recompute(Builder& build, const Reading& reading) const;

 private:
  std::optional<Position> sole_reaching_write(RegisterId id, Position position) const;
  bool is_repeatable(const Instruction& instruction) const;
  bool fits(const Reading& reading, int& instructions_left) const;

  const Function& function_;
  const FlowGraph& graph_;
  std::vector<Position> writes_;  // By register.
  std::vector<std::uint32_t> first_write_;
};

}  // namespace longhaul::rewrite
