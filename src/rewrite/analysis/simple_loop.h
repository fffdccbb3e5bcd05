// Recognises loops of the shape `do { ... } while (condition)`, and finds which registers they write. The
// analyses of trip counts in bounds/ start from this.
#pragma once

#include <optional>
#include <unordered_map>

#include "rewrite/analysis/loops.h"

namespace longhaul::rewrite {

// A simple loop has one header and one latch. The latch ends in a conditional branch that either returns to
// the header or leaves the loop. The loop may have other exits too.
class SimpleLoop {
 public:
  static std::optional<SimpleLoop> of(const Function& function, const FlowGraph& graph,
                                      const Dominators& dominators, const LoopForest& forest, LoopId loop);

  const Function& function() const { return *function_; }
  const FlowGraph& graph() const { return *graph_; }
  BlockId header() const { return header_; }
  BlockId latch() const { return latch_; }
  // Returns the guard that must hold at the end of the latch for the loop to continue.
  ptx::Guard condition() const { return condition_; }

  const Instruction& at(Position position) const {
    return function_->blocks[position.block].code[position.index];
  }
  Position end() const { return {latch_, function_->blocks[latch_].code.size()}; }
  // Returns true if `a` runs before `b` within an iteration. Every iteration must pass both.
  bool precedes(Position a, Position b) const;

  bool writes(RegisterId id) const { return writes_.contains(id); }
  // Returns the instruction that writes the register, if it is written exactly once in each iteration.
  std::optional<Position> sole_write(RegisterId id) const;

 private:
  SimpleLoop(const Function& function, const FlowGraph& graph) : function_(&function), graph_(&graph) {}

  const Function* function_;
  const FlowGraph* graph_;
  BlockId header_ = 0;
  BlockId latch_ = 0;
  ptx::Guard condition_;
  std::unordered_map<RegisterId, std::optional<Position>> writes_;
};

bool is_plain_register(const Operand& operand);
// Returns true for an integer or untyped type of 16 to 64 bits.
bool is_integer_type(std::optional<Type> type);
std::int64_t sign_extend(std::uint64_t value, Type type);

}  // namespace longhaul::rewrite
