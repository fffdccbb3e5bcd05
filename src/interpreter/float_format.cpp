#include "interpreter/float_format.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace longhaul::interpreter {
namespace {

int least_exponent(FloatFormat format) { return 2 - (1 << (format.exponent_bits - 1)); }

bool rounds_away(Rounding rounding, bool negative, bool odd, bool half, bool more) {
  switch (rounding) {
    case Rounding::NearestEven:
      return half && (more || odd);
    case Rounding::NearestAway:
      return half;
    case Rounding::Down:
      return negative && (half || more);
    case Rounding::Up:
      return !negative && (half || more);
    default:
      return false;
  }
}

// Encodes significand * 2^exponent.
std::uint64_t encode(FloatFormat format, bool negative, std::uint64_t significand, int exponent,
                     Rounding rounding) {
  const std::uint64_t sign = negative ? format.sign() : 0;
  if (significand == 0) return sign;
  const int top = std::max(63 - std::countl_zero(significand) + exponent, least_exponent(format));
  const int dropped = top - format.fraction_bits - exponent;
  std::uint64_t kept = 0;
  if (dropped <= 0) {
    kept = significand << -dropped;
  } else if (dropped < 64) {
    kept = significand >> dropped;
    const std::uint64_t rest = significand << (64 - dropped);
    if (rounds_away(rounding, negative, kept % 2 != 0, rest >> 63 != 0, rest << 1 != 0)) ++kept;
  } else if (rounds_away(rounding, negative, false, false, true)) {
    kept = 1;
  }
  // The leading bit of `kept` adds one to the exponent field, as does a carry out of the rounding.
  const std::uint64_t bits =
      (static_cast<std::uint64_t>(top - least_exponent(format)) << format.fraction_bits) + kept;
  if (bits < format.infinity()) return sign | bits;
  return sign | (format.infinity() - (rounds_away(rounding, negative, true, true, true) ? 0 : 1));
}

struct Decoded {
  std::uint64_t significand;
  int exponent;
};

Decoded decode_finite(FloatFormat format, std::uint64_t bits) {
  const int field = static_cast<int>(format.magnitude(bits) >> format.fraction_bits);
  const std::uint64_t fraction = bits & (format.smallest_normal() - 1);
  return {field == 0 ? fraction : fraction | format.smallest_normal(),
          std::max(field - 1, 0) + least_exponent(format) - format.fraction_bits};
}

}  // namespace

FloatFormat format_of(ptx::Type type) {
  switch (type) {
    case ptx::Type::F16:
    case ptx::Type::F16x2:
      return kHalf;
    case ptx::Type::BF16:
    case ptx::Type::BF16x2:
      return kBrainHalf;
    case ptx::Type::F32:
      return kSingle;
    default:
      return kDouble;
  }
}

double widen(FloatFormat format, std::uint64_t bits) {
  if (format.sign() == kDouble.sign()) return std::bit_cast<double>(bits);
  if (format.sign() == kSingle.sign()) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (format.magnitude(bits) > format.infinity()) return std::numeric_limits<double>::quiet_NaN();
  const auto [significand, exponent] = decode_finite(format, bits);
  const double size = format.magnitude(bits) == format.infinity()
                          ? std::numeric_limits<double>::infinity()
                          : std::ldexp(static_cast<double>(significand), exponent);
  return (bits & format.sign()) != 0 ? -size : size;
}

std::uint64_t narrow(FloatFormat format, double value, Rounding rounding) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  if (format.sign() == kDouble.sign()) return bits;
  if (std::isnan(value)) return format.nan();
  if (std::isinf(value)) return (value < 0 ? format.sign() : 0) | format.infinity();
  const auto [significand, exponent] = decode_finite(kDouble, bits);
  return encode(format, std::signbit(value), significand, exponent, rounding);
}

std::uint64_t narrow_integer(FloatFormat format, bool negative, std::uint64_t magnitude, Rounding rounding) {
  return encode(format, negative, magnitude, 0, rounding);
}

double add_for_narrowing(double a, double b) {
  const double sum = a + b;
  if (!std::isfinite(sum)) return sum;
  const double from_b = sum - a;
  const double error = (a - (sum - from_b)) + (b - from_b);  // Exact: Knuth's two-sum.
  if (error == 0 || std::bit_cast<std::uint64_t>(sum) % 2 != 0) return sum;
  return std::nextafter(sum, std::copysign(std::numeric_limits<double>::infinity(), error));
}

}  // namespace longhaul::interpreter
