#include "rewrite/analysis/loop_counter.h"

#include <algorithm>
#include <array>

#include "ptx/instructions.h"
#include "rewrite/analysis/simple_loop.h"

namespace longhaul::rewrite {
namespace {

constexpr int kDeepestCounterChain = 16;
constexpr int kDeepestCondition = 4;
constexpr std::size_t kMostWritesOfACounter = 256;

// The order is such that flipping bit 0 of an index negates the relation, and flipping bit 1 swaps its sides.
constexpr std::array<std::string_view, 8> kOrderings = {"lt", "ge", "gt", "le", "lo", "hs", "hi", "ls"};

std::string_view relation_to_go_on(std::string_view tested, bool negated, bool swapped) {
  if (tested == (negated ? "eq" : "ne")) return "ne";
  const auto index = static_cast<std::size_t>(std::ranges::find(kOrderings, tested) - kOrderings.begin());
  return index == kOrderings.size() ? "" : kOrderings[(index % 4) ^ (negated ? 1 : 0) ^ (swapped ? 2 : 0)];
}

class CounterFinder {
 public:
  CounterFinder(const Function& function, const FlowGraph& graph, const LoopForest& forest,
                const Recomputer& values, LoopId loop)
      : function_(function), graph_(graph), forest_(forest), values_(values), loop_(loop) {}

  std::optional<LoopCounter> find() const {
    std::vector<BlockId> exits = forest_[loop_].blocks;
    std::erase_if(exits, [&](BlockId block) {
      return std::ranges::all_of(graph_.successors(block), [&](BlockId next) {
        return forest_.contains(loop_, next) || function_.blocks[next].code.back().opcode == "trap";
      });
    });
    // The exits are tried from last to first, because the last is most often the loop's own test.
    for (std::size_t i = exits.size(); i-- > 0;) {
      const ptx::Block& block = function_.blocks[exits[i]];
      const Position end = {exits[i], terminator_index(block)};
      const Instruction& branch = block.code[end.index];
      if (!branch.guard) continue;
      const bool negated = branch.guard->negated == forest_.contains(loop_, branch.operands[0].id);
      std::optional<LoopCounter> counter = from_condition(branch.guard->predicate, end, negated, 0);
      if (!counter) continue;
      const BlockId header = forest_[loop_].headers[0];
      counter->tested_first =
          end.block == header && std::ranges::count(graph_.successors(header), header) == 0;
      counter->has_other_exit = counter->has_other_exit || exits.size() > 1;
      return counter;
    }
    return std::nullopt;
  }

 private:
  struct Sum {
    RegisterId base = 0;
    std::vector<Addend> addends;
    std::uint32_t bytes = 8;
  };

  LoopWrites writes(RegisterId id) const { return writes_in_loop(values_, forest_, loop_, id); }

  bool is_fixed(const Reading& reading) const {
    if (!is_plain_register(reading.operand)) return reading.operand.is(Operand::Kind::Integer);
    return !writes(reading.operand.id).any || values_.can_recompute(reading);
  }

  bool precedes(Position a, Position b) const {
    return a.block == b.block ? a.index < b.index : graph_.rank(a.block) < graph_.rank(b.block);
  }

  // Expresses the operand as a register's value at the loop's header, plus values that are the same in every
  // iteration.
  std::optional<Sum> as_sum(const Reading& reading, int depth) const {
    if (!is_plain_register(reading.operand) || depth > kDeepestCounterChain) return std::nullopt;
    const std::optional<Position> write = writes(reading.operand.id).sole;
    if (!write) return std::nullopt;
    if (!precedes(*write, reading.position)) return Sum{.base = reading.operand.id};

    const Instruction& instruction = values_.at(*write);
    const std::string& opcode = instruction.opcode;
    const bool has_addend = opcode == "add" || opcode == "sub";
    const Type type = ptx::type_of(instruction).value_or(Type::F32);
    if (!(has_addend || opcode == "mov" || opcode == "cvt") || !is_integer_type(type)) return std::nullopt;
    if (!is_plain_register(instruction.operands[0]) ||
        (opcode == "cvt" && !is_integer_type(ptx::type_named(instruction.modifiers[0]))))
      return std::nullopt;
    const std::size_t moving = opcode == "add" && is_fixed({instruction.operands[1], *write}) ? 2 : 1;
    std::optional<Sum> sum = as_sum({instruction.operands[moving], *write}, depth + 1);
    if (!sum) return sum;
    sum->bytes = std::min(sum->bytes, ptx::size_of(type));
    if (!has_addend) return sum;
    sum->addends.push_back({{instruction.operands[3 - moving], *write}, opcode == "sub"});
    return is_fixed(sum->addends.back().reading) ? sum : std::nullopt;
  }

  // Looks for a counter in the loop's condition. The loop continues if `predicate` is true, or with
  // `negated`, if it is false.
  std::optional<LoopCounter> from_condition(RegisterId predicate, Position read, bool negated,
                                            int depth) const {
    std::optional<Position> write = values_.last_write(predicate, read);
    if (!write) write = writes(predicate).sole;
    if (!write || depth > kDeepestCondition) return std::nullopt;
    const Instruction& test = values_.at(*write);
    const bool inverts = test.opcode == "not";
    if (test.opcode != "setp" && !inverts && test.opcode != (negated ? "or" : "and")) return std::nullopt;
    for (std::size_t side = 1; side < std::min<std::size_t>(test.operands.size(), 3); ++side) {
      std::optional<LoopCounter> counter;
      if (test.opcode == "setp") {
        counter = from_comparison(*write, side, negated);
      } else if (is_plain_register(test.operands[side])) {
        counter = from_condition(test.operands[side].id, *write, negated != inverts, depth + 1);
        if (counter && !inverts) counter->has_other_exit = true;
      }
      if (counter) return counter;
    }
    return std::nullopt;
  }

  std::optional<Position> steady_load(const Operand& operand) const {
    const std::optional<Position> write = is_plain_register(operand) ? writes(operand.id).sole : std::nullopt;
    if (!write) return write;
    const Instruction& load = values_.at(*write);
    const bool plain =
        load.opcode == "ld" && !load.has("volatile") && !load.has("relaxed") && !load.has("acquire");
    if (!plain) return std::nullopt;
    const Operand& address = load.operands[1].elements[0];
    return address.is(Operand::Kind::Symbol) || is_fixed({address, *write}) ? write : std::nullopt;
  }

  std::optional<LoopCounter> from_comparison(Position position, std::size_t side, bool negated) const {
    const Instruction& test = values_.at(position);
    const Type type = ptx::type_of(test).value_or(Type::F32);
    if (test.operands.size() != 3 || !is_plain_register(test.operands[0]) || !is_integer_type(type))
      return std::nullopt;
    LoopCounter counter = {.bound = {test.operands[3 - side], position},
                           .relation = relation_to_go_on(test.modifiers[0], negated, side == 2)};
    std::optional<Sum> tested = as_sum({test.operands[side], position}, 0);
    if (!tested || counter.relation.empty()) return std::nullopt;
    if (!is_fixed(counter.bound)) {
      counter.bound_loaded = steady_load(counter.bound.operand);
      if (!counter.bound_loaded) return std::nullopt;
    }
    counter.base = tested->base;
    counter.stepped = writes(counter.base).sole.value_or(position);
    std::optional<Sum> next =
        as_sum({register_operand(counter.base), {counter.stepped.block, counter.stepped.index + 1}}, 0);
    if (!next || next->base != counter.base || next->addends.empty()) return std::nullopt;

    const std::uint32_t bytes = std::min({ptx::size_of(type), tested->bytes, next->bytes});
    counter.type = unsigned_type(bytes);
    if (ptx::is_signed(type)) counter.type = bytes == 8 ? Type::S64 : bytes == 4 ? Type::S32 : Type::S16;
    counter.offset = std::move(tested->addends);
    counter.step = std::move(next->addends);
    const auto& [first, subtracted] = counter.step[0];
    const bool adds =
        (sign_extend(static_cast<std::uint64_t>(first.operand.value), counter.type) < 0) == subtracted;
    counter.rises = counter.relation == "ne" ? adds : counter.relation[0] == 'l';
    // A counter that moves away from its bound is rejected. Such a test often checks whether an unsigned
    // counter that runs down has wrapped around.
    if (first.operand.is(Operand::Kind::Integer) && counter.step.size() == 1 && counter.rises != adds)
      return std::nullopt;
    return counter;
  }

  const Function& function_;
  const FlowGraph& graph_;
  const LoopForest& forest_;
  const Recomputer& values_;
  LoopId loop_;
};

}  // namespace

LoopWrites writes_in_loop(const Recomputer& values, const LoopForest& forest, LoopId loop, RegisterId id) {
  LoopWrites writes;
  if (values.writes_of(id).size() > kMostWritesOfACounter) return {.any = true};
  for (const Position write : values.writes_of(id)) {
    if (!forest.contains(loop, write.block)) continue;
    if (writes.any) return {.any = true};
    writes = {write, true};
  }
  return writes;
}

std::optional<LoopCounter> find_counter(const Function& function, const FlowGraph& graph,
                                        const LoopForest& forest, const Recomputer& values, LoopId loop) {
  return CounterFinder(function, graph, forest, values, loop).find();
}

}  // namespace longhaul::rewrite
