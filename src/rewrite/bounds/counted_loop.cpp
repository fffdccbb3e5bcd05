#include "rewrite/bounds/counted_loop.h"

#include "ptx/instructions.h"

namespace longhaul::rewrite {
namespace {

constexpr int kLongestChain = 16;

// An Affine is a register's value at the header, plus a constant, plus registers that the loop does not
// write.
struct Affine {
  RegisterId base = 0;
  std::uint64_t constant = 0;
  std::vector<Operand> invariants;
};

// Returns the relation as "ne", "lt" or "gt" after negating it or swapping its sides. Returns an empty string
// if it is none of those.
std::string canonical_relation(std::string_view relation, bool negated, bool swapped) {
  if (relation == (negated ? "eq" : "ne")) return "ne";
  const bool less = negated ? relation == "ge" || relation == "hs" : relation == "lt" || relation == "lo";
  const bool greater = negated ? relation == "le" || relation == "ls" : relation == "gt" || relation == "hi";
  if (!less && !greater) return {};
  return less != swapped ? "lt" : "gt";
}

// Returns true if the step moves towards the bound, and is so small that kLongestStrip steps cannot overflow.
bool nears_bound(std::string_view relation, std::int64_t step, Type type) {
  const std::int64_t largest =
      (std::int64_t{1} << ((8 * ptx::size_of(type)) - 2)) / static_cast<std::int64_t>(kLongestStrip);
  return step >= (relation == "lt" ? 1 : -largest) && step <= (relation == "gt" ? -1 : largest);
}

class Recogniser {
 public:
  explicit Recogniser(const SimpleLoop& loop) : loop_(loop) {}

  // Recognises the loop from its condition. The loop continues if `condition` is true, or with `negated`, if
  // it is false.
  std::optional<CountedLoop> from_condition(RegisterId condition, bool negated) const {
    const std::optional<Position> written = loop_.sole_write(condition);
    if (!written) return std::nullopt;
    const Instruction& instruction = loop_.at(*written);
    if (instruction.opcode != (negated ? "or" : "and"))
      return from_comparison(condition, negated, loop_.end());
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
  bool is_invariant(const Operand& operand) const {
    return operand.is(Operand::Kind::Integer) || (is_plain_register(operand) && !loop_.writes(operand.id));
  }

  // Returns true if the register keeps the value that it has at `position` until the end of the latch.
  bool settled_by(RegisterId id, Position position) const {
    const std::optional<Position> written = loop_.sole_write(id);
    return written ? loop_.precedes(*written, position) : !loop_.writes(id);
  }

  std::optional<Affine> evaluate(RegisterId id, Position position, int chain = 0) const {
    const std::optional<Position> written = loop_.sole_write(id);
    if (!written || chain > kLongestChain) return std::nullopt;
    if (!loop_.precedes(*written, position)) return Affine{.base = id};

    const Instruction& instruction = loop_.at(*written);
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
    const std::optional<Affine> next = evaluate(base, loop_.end());
    if (!next || next->base != base) return std::nullopt;
    const std::int64_t constant = sign_extend(next->constant, type);
    if (next->invariants.empty() && constant != 0) return Value(constant).operand;
    if (next->invariants.size() == 1 && constant == 0) return next->invariants[0];
    return std::nullopt;
  }

  std::optional<CountedLoop> from_comparison(RegisterId condition, bool negated, Position read) const {
    const std::optional<Position> written = loop_.sole_write(condition);
    if (!written || !loop_.precedes(*written, read)) return std::nullopt;
    const Instruction& test = loop_.at(*written);
    if (test.opcode != "setp" || test.modifiers.size() != 2 || test.operands.size() != 3) return std::nullopt;
    const std::optional<Type> type = ptx::type_of(test);
    if (!type || !is_integer_type(type) || !is_plain_register(test.operands[0])) return std::nullopt;

    const bool swapped = is_invariant(test.operands[1]);
    CountedLoop loop = {.latch = loop_.latch(),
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

    if (step->is(Operand::Kind::Integer) && !nears_bound(loop.relation, step->value, *type))
      return std::nullopt;

    loop.base = first->base;
    loop.offsets = std::move(first->invariants);
    loop.offsets.push_back(Value(sign_extend(first->constant, *type)).operand);
    loop.step = *step;
    return loop;
  }

  const SimpleLoop& loop_;
};

}  // namespace

std::optional<CountedLoop> recognise_counted(const SimpleLoop& loop) {
  return Recogniser(loop).from_condition(loop.condition().predicate, loop.condition().negated);
}

}  // namespace longhaul::rewrite
