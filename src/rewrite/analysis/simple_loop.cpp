#include "rewrite/analysis/simple_loop.h"

#include "ptx/instructions.h"

namespace longhaul::rewrite {

std::optional<SimpleLoop> SimpleLoop::of(const Function& function, const FlowGraph& graph,
                                         const Dominators& dominators, const LoopForest& forest,
                                         LoopId loop) {
  if (forest[loop].headers.size() != 1) return std::nullopt;
  SimpleLoop simple(function, graph);
  simple.header_ = forest[loop].headers[0];
  const std::vector<BlockId> latches = latches_of(graph, forest, loop, simple.header_);
  if (latches.size() != 1 || forest.innermost(latches[0]) != loop) return std::nullopt;
  simple.latch_ = latches[0];

  const ptx::Block& latch = function.blocks[simple.latch_];
  const Instruction& branch = latch.code[terminator_index(latch)];
  if (!branch.guard) return std::nullopt;
  const bool taken_goes_on = branch.operands[0].id == simple.header_;
  if (forest.contains(loop, (taken_goes_on ? latch.code.back() : branch).operands[0].id)) return std::nullopt;
  simple.condition_ = {branch.guard->predicate, branch.guard->negated == taken_goes_on};

  for (const BlockId block : forest[loop].blocks) {
    const bool once_a_trip = forest.innermost(block) == loop && dominators.dominates(block, simple.latch_);
    const std::vector<Instruction>& code = function.blocks[block].code;
    for (std::size_t index = 0; index < code.size(); ++index) {
      ptx::for_each_written(code[index], ptx::semantics_of(code[index]), [&](RegisterId id) {
        const bool first = simple.writes_.try_emplace(id, Position{block, index}).second;
        if (!first || !once_a_trip || code[index].guard) simple.writes_[id] = std::nullopt;
      });
    }
  }
  return simple;
}

bool SimpleLoop::precedes(Position a, Position b) const {
  return a.block == b.block ? a.index < b.index : graph_->rank(a.block) < graph_->rank(b.block);
}

std::optional<Position> SimpleLoop::sole_write(RegisterId id) const {
  const auto found = writes_.find(id);
  return found == writes_.end() ? std::nullopt : found->second;
}

bool is_plain_register(const Operand& operand) {
  return operand.is(Operand::Kind::Register) && !operand.negated && operand.name.empty();
}

bool is_integer_type(std::optional<Type> type) {
  return type && !ptx::is_float(*type) && ptx::size_of(*type) >= 2 && ptx::size_of(*type) <= 8;
}

std::int64_t sign_extend(std::uint64_t value, Type type) {
  const std::uint32_t spare = 64 - (8 * ptx::size_of(type));
  return static_cast<std::int64_t>(value << spare) >> spare;
}

}  // namespace longhaul::rewrite
