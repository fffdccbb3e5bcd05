// Exact conversion to and from the IEEE binary formats, in any rounding mode.
#pragma once

#include <cstdint>

#include "ptx/types.h"

namespace longhaul::interpreter {

enum class Rounding : std::uint8_t { NearestEven, Zero, Down, Up, NearestAway };

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;

  constexpr std::uint64_t sign() const { return std::uint64_t{1} << (exponent_bits + fraction_bits); }
  constexpr std::uint64_t smallest_normal() const { return std::uint64_t{1} << fraction_bits; }
  constexpr std::uint64_t infinity() const { return sign() - smallest_normal(); }
  // The one that the GPU's arithmetic gives, in every format but binary64.
  constexpr std::uint64_t nan() const { return sign() - 1; }
  constexpr std::uint64_t magnitude(std::uint64_t bits) const { return bits & (sign() - 1); }
  constexpr std::uint64_t flush(std::uint64_t bits) const {
    return magnitude(bits) < smallest_normal() ? bits & sign() : bits;
  }
};

constexpr FloatFormat kHalf = {5, 10};
constexpr FloatFormat kBrainHalf = {8, 7};
constexpr FloatFormat kTensorFloat = {8, 10};
constexpr FloatFormat kSingle = {8, 23};
constexpr FloatFormat kDouble = {11, 52};

// Of one element, for the x2 types.
FloatFormat format_of(ptx::Type type);
constexpr bool is_pair(ptx::Type type) { return type == ptx::Type::F16x2 || type == ptx::Type::BF16x2; }
constexpr bool is_half(ptx::Type type) { return type >= ptx::Type::F16 && type <= ptx::Type::BF16x2; }

// Ignores the bits above the format.
double widen(FloatFormat format, std::uint64_t bits);
std::uint64_t narrow(FloatFormat format, double value, Rounding rounding = Rounding::NearestEven);
std::uint64_t narrow_integer(FloatFormat format, bool negative, std::uint64_t magnitude, Rounding rounding);

// The sum, with its last bit set if it is inexact. Narrowing that rounds as if from the exact sum.
double add_for_narrowing(double a, double b);

}  // namespace longhaul::interpreter
