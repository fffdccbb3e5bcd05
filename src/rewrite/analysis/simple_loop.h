#pragma once

#include <optional>
#include <unordered_map>

#include "rewrite/analysis/loops.h"

namespace longhaul::rewrite {

// A loop with one header and one latch, which decides between them whether to go round again, and what it
// writes.
class SimpleLoop {
 public:
  static std::optional<SimpleLoop> of(const Function& function, const FlowGraph& graph,
                                      const Dominators& dominators, const LoopForest& forest, LoopId loop);

  const Function& function() const { return *function_; }
  const FlowGraph& graph() const { return *graph_; }
  BlockId header() const { return header_; }
  BlockId latch() const { return latch_; }
  // Must hold at the end of the latch for the loop to go on.
  ptx::Guard condition() const { return condition_; }

  const Instruction& at(Position position) const {
    return function_->blocks[position.block].code[position.index];
  }
  Position end() const { return {latch_, function_->blocks[latch_].code.size()}; }
  // Of two places that every iteration passes.
  bool precedes(Position a, Position b) const;

  bool writes(RegisterId id) const { return writes_.contains(id); }
  // Where the register is written, if that happens exactly once in each iteration.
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
// Of 16 to 64 bits.
bool is_integer_type(std::optional<Type> type);
std::int64_t sign_extend(std::uint64_t value, Type type);

}  // namespace longhaul::rewrite
