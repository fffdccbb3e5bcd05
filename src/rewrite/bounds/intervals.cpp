#include "rewrite/bounds/intervals.h"

#include <algorithm>
#include <bit>

#include "ptx/instructions.h"
#include "ptx/words.h"
#include "rewrite/analysis/simple_loop.h"

namespace longhaul::rewrite {
namespace {

// A range that exceeds this magnitude becomes unknown, so that adding two ranges cannot overflow.
constexpr std::int64_t kLargestBound = std::int64_t{1} << 61;

Range sum_of(const Range& a, const Range& b) {
  return a && b ? bounded(a->least + b->least, a->most + b->most) : Range();
}

Range product_of(const Range& a, const Range& b) {
  if (!a || !b) return {};
  const auto size = [](const Interval& each) { return std::max({-each.least, each.most, std::int64_t{1}}); };
  if (size(*a) > kLargestBound / size(*b)) return {};
  const auto [least, most] =
      std::minmax({a->least * b->least, a->least * b->most, a->most * b->least, a->most * b->most});
  return Interval{least, most};
}

Range outcome_of(bool always, bool never) { return Interval{always ? 1 : 0, never ? 0 : 1}; }

}  // namespace

Range bounded(std::int64_t least, std::int64_t most) {
  return least < -kLargestBound || most > kLargestBound ? Range() : Interval{least, most};
}

Range negative_of(const Range& a) { return a ? Interval{-a->most, -a->least} : a; }

Range read_as(Range range, Type type) {
  if (type == Type::Pred) return range && range->least >= 0 && range->most <= 1 ? range : Interval{0, 1};
  if (ptx::size_of(type) == 8) return range && (ptx::is_signed(type) || range->least >= 0) ? range : Range();
  const std::int64_t count = std::int64_t{1} << (8 * ptx::size_of(type));
  const std::int64_t lowest = ptx::is_signed(type) ? -count / 2 : 0;
  if (range) {
    const std::int64_t least = lowest + ((range->least - lowest) & (count - 1));
    const std::int64_t most = least + (range->most - range->least);
    if (most < lowest + count) return Interval{least, most};
  }
  return Interval{lowest, lowest + count - 1};
}

Range either(const Range& a, const Range& b) {
  return a && b ? Interval{std::min(a->least, b->least), std::max(a->most, b->most)} : Range();
}

Range range_of_constant(const Operand& operand) {
  if (operand.is(Operand::Kind::Integer)) return bounded(operand.value, operand.value);
  if (!operand.is(Operand::Kind::Special)) return {};
  if (operand.name.starts_with("%tid.")) return Interval{0, 1023};
  if (operand.name.starts_with("%ntid.")) return Interval{0, 1024};
  return operand.name == "%laneid" ? Interval{0, 31} : Range();
}

IntervalOperation::IntervalOperation(const Instruction& instruction) {
  struct Row {
    std::string_view opcode, modifier;
    Kind kind;
    std::size_t inputs;
  };
  static constexpr auto kRows = std::to_array<Row>({
      {"mov", "", Kind::Move, 1},
      {"add", "", Kind::Add, 2},
      {"sub", "", Kind::Subtract, 2},
      {"and", "", Kind::And, 2},
      {"or", "", Kind::Or, 2},
      {"not", "", Kind::Not, 1},
      {"neg", "", Kind::Negate, 1},
      {"shl", "", Kind::ShiftLeft, 2},
      {"shr", "", Kind::ShiftRight, 2},
      {"min", "", Kind::Least, 2},
      {"max", "", Kind::Most, 2},
      {"rem", "", Kind::Remainder, 2},
      {"selp", "", Kind::Select, 3},
      {"mul", "lo", Kind::Multiply, 2},
      {"mul", "wide", Kind::Widen, 2},
      {"mad", "lo", Kind::MultiplyAdd, 3},
      {"setp", "eq", Kind::Equal, 2},
      {"setp", "ne", Kind::Unequal, 2},
      {"setp", "lt", Kind::Less, 2},
      {"setp", "ge", Kind::AtLeast, 2},
      {"setp", "gt", Kind::Greater, 2},
      {"setp", "le", Kind::AtMost, 2},
      {"xor", "", Kind::Xor, 2},
      {"div", "", Kind::Divide, 2},
      {"mul", "hi", Kind::MultiplyHigh, 2},
  });
  const std::vector<std::string>& modifiers = instruction.modifiers;
  const Type type = ptx::type_of(instruction).value_or(Type::F32);
  const auto is_integer = [](Type each) {
    return each == Type::U8 || each == Type::S8 || is_integer_type(each);
  };
  if ((!is_integer(type) && type != Type::Pred) || instruction.operands.empty() ||
      !is_plain_register(instruction.operands[0]))
    return;
  type_ = type;
  if (instruction.opcode == "ld") kind_ = Kind::Load;
  if (modifiers.size() > 2) return;
  const std::string_view modifier = modifiers.size() == 2 ? std::string_view(modifiers[0]) : "";
  if (instruction.opcode == "cvt" && instruction.operands.size() == 2) {
    result_ = ptx::type_named(modifier).value_or(Type::F32);
    if (!is_integer(result_)) return;
    kind_ = Kind::Convert;
    inputs_ = 1;
  }
  for (const Row& row : kRows) {
    if (!ptx::is_same_word(row.opcode, instruction.opcode) || row.modifier != modifier ||
        row.inputs + 1 != instruction.operands.size())
      continue;
    kind_ = row.kind;
    inputs_ = row.inputs;
    return;
  }
}

// Evaluates the operations whose result depends on the width and sign of their type. Both inputs have been
// through read_as().
Range IntervalOperation::on_numbers(const Interval& a, const Interval& b) const {
  const bool exact = a.least == a.most && b.least == b.most;
  const bool apart = a.most < b.least || b.most < a.least;
  switch (kind_) {
    case Kind::Least:
      return Interval{std::min(a.least, b.least), std::min(a.most, b.most)};
    case Kind::Most:
      return Interval{std::max(a.least, b.least), std::max(a.most, b.most)};
    case Kind::Or:
      if (exact || type_ == Type::Pred) return Interval{a.least | b.least, a.most | b.most};
      // The case of exact inputs above allows negative numbers, because compilers write -(1 + x % 8) as ~x |
      // -8.
      if (a.least < 0 || b.least < 0) return {};
      return Interval{
          std::max(a.least, b.least),
          static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(a.most | b.most) + 1)) - 1};
    case Kind::And:
      if (exact || type_ == Type::Pred) return Interval{a.least & b.least, a.most & b.most};
      return a.least >= 0 && b.least >= 0 ? Interval{0, std::min(a.most, b.most)} : Range();
    case Kind::Xor:
      return exact ? Interval{a.least ^ b.least, a.least ^ b.least} : Range();
    case Kind::MultiplyHigh: {
      if (ptx::size_of(type_) != 4) return {};
      const Range product = product_of(a, b);
      return product ? Interval{product->least >> 32, product->most >> 32} : product;
    }
    case Kind::Divide:
      if (b.least <= 0) return {};
      return Interval{a.least / (a.least < 0 ? b.least : b.most), a.most / (a.most < 0 ? b.most : b.least)};
    case Kind::Remainder:
      if (exact && a.least >= 0 && b.least > 0) return Interval{a.least % b.least, a.least % b.least};
      return b.least > 0 ? Interval{a.least < 0 ? 1 - b.most : 0, b.most - 1} : Range();
    case Kind::Widen:
      return product_of(a, b);
    case Kind::Equal:
      return outcome_of(exact && !apart, apart);
    case Kind::Unequal:
      return outcome_of(apart, exact && !apart);
    case Kind::Less:
      return outcome_of(a.most < b.least, a.least >= b.most);
    case Kind::AtLeast:
      return outcome_of(a.least >= b.most, a.most < b.least);
    case Kind::Greater:
      return outcome_of(a.least > b.most, a.most <= b.least);
    case Kind::AtMost:
      return outcome_of(a.most <= b.least, a.least > b.most);
    default:
      return {};
  }
}

Range IntervalOperation::operator()(const Inputs& in) const {
  switch (kind_) {
    case Kind::Unknown:
      return {};
    case Kind::Load:
      return read_as({}, type_);
    case Kind::Move:
      return in[0];
    case Kind::Convert:
      return read_as(read_as(in[0], type_), result_);
    case Kind::Not:
      return type_ == Type::Pred ? sum_of(negative_of(read_as(in[0], type_)), Interval{1, 1})
                                 : sum_of(negative_of(in[0]), Interval{-1, -1});
    case Kind::Negate:
      return negative_of(in[0]);
    case Kind::Add:
      return sum_of(in[0], in[1]);
    case Kind::Subtract:
      return sum_of(in[0], negative_of(in[1]));
    case Kind::Multiply:
      return product_of(in[0], in[1]);
    case Kind::MultiplyAdd:
      return sum_of(product_of(in[0], in[1]), in[2]);
    case Kind::Select:
      if (in[2] == Interval{0, 0}) return in[1];
      return in[2] == Interval{1, 1} ? in[0] : either(in[0], in[1]);
    case Kind::ShiftLeft:
    case Kind::ShiftRight: {
      const Range by = read_as(in[1], Type::U32);
      if (!by || by->least != by->most || by->most >= std::min<std::int64_t>(8LL * ptx::size_of(type_), 61))
        return {};
      const std::int64_t factor = std::int64_t{1} << by->most;
      if (kind_ == Kind::ShiftLeft) return product_of(in[0], Interval{factor, factor});
      const Range a = read_as(in[0], type_);
      return a ? Interval{a->least >> by->most, a->most >> by->most} : a;
    }
    default:
      const Range a = read_as(in[0], type_);
      const Range b = read_as(in[1], type_);
      if (a && b) return on_numbers(*a, *b);
      // An `and` with a non-negative mask is bounded even if its other 64-bit input is unknown.
      const Range mask = a ? a : b;
      return kind_ == Kind::And && mask && mask->least >= 0 ? Interval{0, mask->most} : Range();
  }
}

Range IntervalOperation::narrow(const Inputs& in, std::size_t side, bool outcome) const {
  Range own = read_as(in[side], type_);
  const Range other = read_as(in[1 - side], type_);
  if (!compares() || !own || !other) return in[side];
  const int first = static_cast<int>(Kind::Equal);
  const auto kind = static_cast<Kind>(first + ((static_cast<int>(kind_) - first) ^ (outcome ? 0 : 1)));
  const std::int64_t gap = kind == Kind::Less || kind == Kind::Greater ? 1 : 0;
  const bool below = (kind == Kind::Less || kind == Kind::AtMost) == (side == 0);
  const bool keeps_most = below && kind != Kind::Unequal;
  if (kind == Kind::Unequal) {
    if (other->least == other->most && own->least == other->least) ++own->least;
    if (other->least == other->most && own->most == other->least) --own->most;
  } else {
    if (kind == Kind::Equal || below) own->most = std::min(own->most, other->most - gap);
    if (kind == Kind::Equal || !below) own->least = std::max(own->least, other->least + gap);
  }
  // If no value gives that outcome, the code that depends on it is dead and any range is correct. A single
  // value that passes the test keeps a loop in that code from seeming endless.
  if (own->least > own->most) own->least = own->most = keeps_most ? own->most : own->least;
  return own;
}

}  // namespace longhaul::rewrite
