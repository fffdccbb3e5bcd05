// This file does interval arithmetic for integer and predicate instructions. Given a range for each input, it
// gives a range that holds the result. For example, `and.b32 %r, %n, 3` gives [0, 3] whatever %n holds.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "rewrite/ir/builder.h"

namespace longhaul::rewrite {

// An Interval says that a register holds the low bits of some number from `least` to `most`, inclusive. A
// predicate is 0 or 1.
struct Interval {
  std::int64_t least = 0;
  std::int64_t most = 0;

  bool operator==(const Interval&) const = default;
};

// A Range is empty if the register could hold anything.
using Range = std::optional<Interval>;

// Returns this range, or an unknown one if it is so large that adding two such ranges could overflow.
Range bounded(std::int64_t least, std::int64_t most);
Range negative_of(const Range& a);
// Returns the numbers that an instruction of this type sees in the register, after wrapping to its width and
// sign.
Range read_as(Range range, Type type);
// Returns the smallest range that contains both.
Range either(const Range& a, const Range& b);

// Returns the range of an integer literal or a special register.
Range range_of_constant(const Operand& operand);

class IntervalOperation {
 public:
  static constexpr std::size_t kMostInputs = 3;
  using Inputs = std::array<Range, kMostInputs>;

  IntervalOperation() = default;
  // The instruction's guard is ignored. An instruction that is not understood has no inputs, and its result
  // may be anything.
  explicit IntervalOperation(const Instruction& instruction);

  // Returns how many operands the operation reads. They follow the destination.
  std::size_t inputs() const { return inputs_; }
  bool compares() const { return kind_ >= Kind::Equal; }
  Range operator()(const Inputs& in) const;
  // Returns the range of input `side` (0 or 1) of a comparison, given that the comparison gave `outcome`.
  Range narrow(const Inputs& in, std::size_t side, bool outcome) const;

 private:
  // clang-format off
  enum class Kind : std::uint8_t {
    Unknown, Load, Move, Convert, Not, Negate, Add, Subtract, Multiply, Widen, MultiplyAdd, ShiftLeft, ShiftRight,
    MultiplyHigh, And, Or, Xor, Least, Most, Divide, Remainder, Select,
    Equal, Unequal, Less, AtLeast, Greater, AtMost,  // These form pairs that negate each other.
  };
  // clang-format on

  Range on_numbers(const Interval& a, const Interval& b) const;

  Kind kind_ = Kind::Unknown;
  Type type_ = Type::B32;
  Type result_ = Type::B32;  // Of a conversion.
  std::size_t inputs_ = 0;
};

}  // namespace longhaul::rewrite
