// Reading and writing floating-point cells under an Op's modifiers.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "interpreter/ops/lanewise.h"

namespace longhaul::interpreter {

// `.sat`: NaN and negative zero become zero.
template <class T>
T clamp_to_unit(T value) {
  return value > 0 ? std::min<T>(value, 1) : 0;
}

template <class T>
T read_float(const Op& op, std::uint64_t cell) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(op.flush ? kSingle.flush(cell) : cell));
  } else {
    return std::bit_cast<double>(op.flush ? kDouble.flush(cell) : cell);
  }
}

// Single precision has one NaN; double precision keeps payloads.
inline std::uint64_t float_result(const Op& op, float value) {
  if (op.saturate) value = clamp_to_unit(value);
  if (std::isnan(value)) return kSingle.nan();
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return op.flush ? kSingle.flush(bits) : bits;
}

inline std::uint64_t float_result(const Op& op, double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  return op.flush ? kDouble.flush(bits) : bits;
}

// The same for any format, more slowly.
inline double read_float(const Op& op, FloatFormat format, std::uint64_t cell) {
  return widen(format, op.flush ? format.flush(cell) : cell);
}

inline std::uint64_t float_result(const Op& op, FloatFormat format, double value) {
  if (op.saturate) value = clamp_to_unit(value);
  if (op.relu && value <= 0) value = 0;
  const std::uint64_t bits = narrow(format, value, op.rounding);
  return op.flush ? format.flush(bits) : bits;
}

}  // namespace longhaul::interpreter
