#include "rewrite/counted_loop.h"

#include <algorithm>
#include <unordered_map>

#include "ptx/instructions.h"

namespace longhaul::rewrite {
namespace {

constexpr int kLongestChain = 16;

// A register as the header finds it, plus a constant, plus registers that the loop does not write.
struct Affine {
  RegisterId base = 0;
  std::uint64_t constant = 0;
  std::vector<Operand> invariants;
};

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

// What "ne", "lt" or "gt" the relation becomes, or nothing.
std::string canonical_relation(std::string_view relation, bool negated, bool swapped) {
  if (relation == (negated ? "eq" : "ne")) return "ne";
  const bool less = negated ? relation == "ge" || relation == "hs" : relation == "lt" || relation == "lo";
  const bool greater = negated ? relation == "le" || relation == "ls" : relation == "gt" || relation == "hi";
  if (!less && !greater) return {};
  return less != swapped ? "lt" : "gt";
}

class Recogniser {
 public:
  Recogniser(const Function& function, const FlowGraph& graph, const Dominators& dominators,
             const LoopForest& forest, LoopId loop, BlockId latch)
      : function_(function), graph_(graph), latch_(latch) {
    for (const BlockId block : forest[loop].blocks) {
      const bool once_a_trip = forest.innermost(block) == loop && dominators.dominates(block, latch);
      const std::vector<Instruction>& code = function.blocks[block].code;
      for (std::size_t index = 0; index < code.size(); ++index) {
        ptx::for_each_written(code[index], ptx::semantics_of(code[index]), [&](RegisterId id) {
          const bool first = writes_.try_emplace(id, Position{block, index}).second;
          if (!first || !once_a_trip || code[index].guard) writes_[id] = std::nullopt;
        });
      }
    }
  }

  // `condition` must hold, or with `negated` must not, for the loop to go on.
  std::optional<CountedLoop> from_condition(RegisterId condition, bool negated) const {
    const std::optional<Position> written = sole_write(condition);
    if (!written) return std::nullopt;
    const Instruction& instruction = at(*written);
    if (instruction.opcode != (negated ? "or" : "and")) return from_comparison(condition, negated, end());
    for (const std::size_t side : {1, 2}) {
      const Operand& tested = instruction.operands[side];
      Operand other = instruction.operands[3 - side];
      if (!is_plain_register(tested) || !is_plain_register(other) || !settled_by(other.id, *written))
        continue;
      if (std::optional<CountedLoop> loop = from_comparison(tested.id, negated, *written)) {
        other.negated = negated;
        loop->also = std::move(other);
        return loop;
      }
    }
    return std::nullopt;
  }

 private:
  const Instruction& at(Position position) const {
    return function_.blocks[position.block].code[position.index];
  }
  Position end() const { return {latch_, function_.blocks[latch_].code.size()}; }

  bool precedes(Position a, Position b) const {
    return a.block == b.block ? a.index < b.index : graph_.rank(a.block) < graph_.rank(b.block);
  }

  std::optional<Position> sole_write(RegisterId id) const {
    const auto found = writes_.find(id);
    return found == writes_.end() ? std::nullopt : found->second;
  }

  bool is_invariant(const Operand& operand) const {
    return operand.is(Operand::Kind::Integer) ||
           (is_plain_register(operand) && !writes_.contains(operand.id));
  }

  // Whether the register keeps, until the end of the latch, the value that it has at `position`.
  bool settled_by(RegisterId id, Position position) const {
    const std::optional<Position> written = sole_write(id);
    return written ? precedes(*written, position) : !writes_.contains(id);
  }

  std::optional<Affine> evaluate(RegisterId id, Position position, int chain = 0) const {
    const std::optional<Position> written = sole_write(id);
    if (!written || chain > kLongestChain) return std::nullopt;
    if (!precedes(*written, position)) return Affine{.base = id};

    const Instruction& instruction = at(*written);
    const std::vector<Operand>& operands = instruction.operands;
    if (instruction.modifiers.size() != 1 || !is_integer_type(ptx::type_of(instruction))) return std::nullopt;
    if (!is_plain_register(operands[0])) return std::nullopt;
    const bool adds = instruction.opcode == "add";
    const std::size_t moving = adds && is_invariant(operands[1]) ? 2 : 1;
    if (!is_plain_register(operands[moving])) return std::nullopt;
    std::optional<Affine> value = evaluate(operands[moving].id, *written, chain + 1);
    if (!value || instruction.opcode == "mov") return value;
    if (!adds && instruction.opcode != "sub") return std::nullopt;

    const Operand& fixed = operands[3 - moving];
    if (fixed.is(Operand::Kind::Integer)) {
      const auto amount = static_cast<std::uint64_t>(fixed.value);
      value->constant += adds ? amount : -amount;
    } else if (adds && is_invariant(fixed)) {
      value->invariants.push_back(fixed);
    } else {
      return std::nullopt;
    }
    return value;
  }

  std::optional<Operand> step_of(RegisterId base, Type type) const {
    const std::optional<Affine> next = evaluate(base, end());
    if (!next || next->base != base) return std::nullopt;
    const std::int64_t constant = sign_extend(next->constant, type);
    if (next->invariants.empty() && constant != 0) return Value(constant).operand;
    if (next->invariants.size() == 1 && constant == 0) return next->invariants[0];
    return std::nullopt;
  }

  std::optional<CountedLoop> from_comparison(RegisterId condition, bool negated, Position read) const {
    const std::optional<Position> written = sole_write(condition);
    if (!written || !precedes(*written, read)) return std::nullopt;
    const Instruction& test = at(*written);
    if (test.opcode != "setp" || test.modifiers.size() != 2 || test.operands.size() != 3) return std::nullopt;
    const std::optional<Type> type = ptx::type_of(test);
    if (!type || !is_integer_type(type) || !is_plain_register(test.operands[0])) return std::nullopt;

    const bool swapped = is_invariant(test.operands[1]);
    CountedLoop loop = {.latch = latch_,
                        .type = ptx::is_signed(*type) ? *type : unsigned_type(ptx::size_of(*type)),
                        .relation = canonical_relation(test.modifiers[0], negated, swapped),
                        .counter = test.operands[swapped ? 2 : 1],
                        .bound = test.operands[swapped ? 1 : 2]};
    if (loop.relation.empty() || !is_plain_register(loop.counter) || !is_invariant(loop.bound))
      return std::nullopt;
    if (!settled_by(loop.counter.id, *written)) return std::nullopt;
    std::optional<Affine> first = evaluate(loop.counter.id, *written);
    const std::optional<Operand> step = first ? step_of(first->base, *type) : std::nullopt;
    if (!first || !step || (loop.relation == "ne" && !step->is(Operand::Kind::Integer))) return std::nullopt;

    loop.base = first->base;
    loop.offsets = std::move(first->invariants);
    loop.offsets.push_back(Value(sign_extend(first->constant, *type)).operand);
    loop.step = *step;
    return loop;
  }

  const Function& function_;
  const FlowGraph& graph_;
  BlockId latch_;
  // Every register that the loop writes; with the place if that happens exactly once in each iteration.
  std::unordered_map<RegisterId, std::optional<Position>> writes_;
};

// The constant that `operand` holds at the end of `block`, looking back along blocks with one way in.
std::optional<std::uint64_t> constant_after(const Function& function, const FlowGraph& graph, BlockId block,
                                            Operand operand) {
  for (int hops = 0; hops < kLongestChain; ++hops) {
    const std::vector<Instruction>& code = function.blocks[block].code;
    for (std::size_t index = code.size(); index-- > 0 && is_plain_register(operand);) {
      const Instruction& instruction = code[index];
      bool writes = false;
      ptx::for_each_written(instruction, ptx::semantics_of(instruction),
                            [&](RegisterId id) { writes = writes || id == operand.id; });
      if (!writes) continue;
      if (instruction.opcode != "mov" || instruction.guard || instruction.operands[0] != operand)
        return std::nullopt;
      operand = instruction.operands[1];
    }
    if (operand.is(Operand::Kind::Integer)) return static_cast<std::uint64_t>(operand.value);
    if (!is_plain_register(operand) || graph.predecessors(block).size() != 1) break;
    block = graph.predecessors(block)[0];
  }
  return std::nullopt;
}

bool goes_on(const CountedLoop& loop, std::uint64_t counter, std::uint64_t bound) {
  const std::int64_t a = sign_extend(counter, loop.type);
  const std::int64_t b = sign_extend(bound, loop.type);
  if (a == b || loop.relation == "ne") return a != b;
  const bool less =
      ptx::is_signed(loop.type) ? a < b : static_cast<std::uint64_t>(a) < static_cast<std::uint64_t>(b);
  return less == (loop.relation == "lt");
}

}  // namespace

std::optional<CountedLoop> recognise_counted(const Function& function, const FlowGraph& graph,
                                             const Dominators& dominators, const LoopForest& forest,
                                             LoopId loop) {
  if (forest[loop].headers.size() != 1) return std::nullopt;
  const BlockId header = forest[loop].headers[0];
  const std::vector<BlockId> latches = latches_of(graph, forest, loop, header);
  if (latches.size() != 1 || forest.innermost(latches[0]) != loop) return std::nullopt;

  const ptx::Block& latch = function.blocks[latches[0]];
  const Instruction& branch = latch.code[terminator_index(latch)];
  if (!branch.guard) return std::nullopt;
  const bool taken_goes_on = branch.operands[0].id == header;
  const BlockId exit = (taken_goes_on ? latch.code.back() : branch).operands[0].id;
  if (forest.contains(loop, exit)) return std::nullopt;

  const Recogniser recogniser(function, graph, dominators, forest, loop, latches[0]);
  return recogniser.from_condition(branch.guard->predicate, branch.guard->negated == taken_goes_on);
}

std::optional<std::uint64_t> constant_trips(const Function& function, const FlowGraph& graph, BlockId header,
                                            const CountedLoop& loop, std::uint64_t limit) {
  const std::vector<BlockId>& sources = graph.predecessors(header);
  if (sources.size() != 2) return std::nullopt;
  const BlockId entry = sources[sources[0] == loop.latch ? 1 : 0];
  const auto constant = [&](const Operand& operand) {
    return constant_after(function, graph, entry, operand);
  };

  std::optional<std::uint64_t> counter = constant(register_operand(loop.base));
  const std::optional<std::uint64_t> bound = constant(loop.bound);
  const std::optional<std::uint64_t> step = constant(loop.step);
  if (!counter || !bound || !step) return std::nullopt;
  for (const Operand& offset : loop.offsets) {
    const std::optional<std::uint64_t> amount = constant(offset);
    if (!amount) return std::nullopt;
    *counter += *amount;
  }
  for (std::uint64_t trips = 1; trips <= limit; ++trips, *counter += *step) {
    if (!goes_on(loop, *counter, *bound)) return trips;
  }
  return std::nullopt;
}

}  // namespace longhaul::rewrite
