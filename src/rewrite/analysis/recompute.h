// Tells whether a value depends only on constants, kernel parameters and the thread's position in the grid,
// and emits code that computes such a value again anywhere in the kernel (rematerialisation). For example,
// `blockIdx.x * blockDim.x + threadIdx.x` can be recomputed, and a load from global memory cannot. Unlike
// hoist.h, it leaves the program's own definitions where they are.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "rewrite/ir/flow.h"

namespace longhaul::rewrite {

// A Reading is the value that an operand has just before the instruction at `position`.
struct Reading {
  Operand operand;
  Position position;
};

// A Recomputer indexes the function when it is made. The reachable blocks must not change while it is in use.
class Recomputer {
 public:
  Recomputer(const Function& function, const FlowGraph& graph);

  // Returns the instructions that write the register, in reverse postorder.
  std::span<const Position> writes_of(RegisterId id) const {
    return {writes_.data() + first_write_[id], writes_.data() + first_write_[id + 1]};
  }
  // Returns the last write of the register that precedes `before` in the same block, if there is one.
  std::optional<Position> last_write(RegisterId id, Position before) const;
  const Instruction& at(Position position) const {
    return function_.blocks[position.block].code[position.index];
  }

  bool can_recompute(const Reading& reading) const;
  // Emits code that computes the value, and returns the operand that holds it. can_recompute() must be true.
  Operand recompute(Builder& build, const Reading& reading) const;

 private:
  std::optional<Position> sole_reaching_write(RegisterId id, Position position) const;
  bool is_repeatable(const Instruction& instruction) const;
  bool fits(const Reading& reading, int& instructions_left) const;

  const Function& function_;
  const FlowGraph& graph_;
  // The writes are grouped by register, and `first_write_` has the index at which each group starts.
  std::vector<Position> writes_;
  std::vector<std::uint32_t> first_write_;
};

}  // namespace longhaul::rewrite
