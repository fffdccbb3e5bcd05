// Integer and predicate instructions, run on ranges of values.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "rewrite/ir/builder.h"

namespace longhaul::rewrite {

// The register holds the low bits of some number from `least` to `most`. A predicate is 0 or 1.
struct Interval {
  std::int64_t least = 0;
  std::int64_t most = 0;

  bool operator==(const Interval&) const = default;
};

// Empty if it could hold anything.
using Range = std::optional<Interval>;

// The numbers that an instruction of this type would see.
Range read_as(Range range, Type type);
Range either(const Range& a, const Range& b);

// Of an integer or a special register.
Range range_of_constant(const Operand& operand);

class IntervalOperation {
 public:
  static constexpr std::size_t kMostInputs = 3;
  using Inputs = std::array<Range, kMostInputs>;

  // Ignores the guard. An instruction that is not understood reads no input, and may give anything.
  explicit IntervalOperation(const Instruction& instruction);

  // How many operands after the first it reads.
  std::size_t inputs() const { return inputs_; }
  bool compares() const { return kind_ >= Kind::Equal; }
  Range operator()(const Inputs& in) const;
  // What is left of input `side` of a comparison that gave `outcome`.
  Range narrow(const Inputs& in, std::size_t side, bool outcome) const;

 private:
  // clang-format off
  enum class Kind : std::uint8_t {
    Unknown, Load, Move, Convert, Not, Negate, Add, Subtract, Multiply, Widen, MultiplyAdd, ShiftLeft, ShiftRight,
    And, Or, Least, Most, Remainder, Select,
    Equal, Unequal, Less, AtLeast, Greater, AtMost,  // In pairs that are each other's negation.
  };
  // clang-format on

  Range on_numbers(const Interval& a, const Interval& b) const;

  Kind kind_ = Kind::Unknown;
  Type type_ = Type::B32;
  Type result_ = Type::B32;  // Of a conversion.
  std::size_t inputs_ = 0;
};

}  // namespace longhaul::rewrite
