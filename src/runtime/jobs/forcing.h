// Chooses which jobs `longhaul check` forces to suspend, and how long their slices are. Even a kernel that
// takes microseconds then suspends. Yet a job gets only some tens of extra slices, and a kernel only some
// hundreds of forced jobs.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdint>

#include "base/duration.h"

namespace longhaul::runtime {

// Returns whether a kernel's job of this number is forced. The first 16 are, and then about 8 for each
// doubling of the number. The step is odd, so that a program which cycles through 2, 4 or 8 phases is tested
// in each.
constexpr bool is_sampled(std::uint64_t number) {
  return number < 16 || number % ((std::bit_floor(number) / 8) | 1) == 0;
}

// The first slices of a forced job end at each thread's next safepoint. Later ones double in length at every
// second slice, until they have the `usual` length.
constexpr Duration forced_length(std::uint64_t slice, Duration usual) {
  constexpr std::uint64_t kEmptySlices = 8;
  constexpr std::uint64_t kMostDoublings = 24;
  constexpr Duration kShortest = std::chrono::microseconds(2);
  if (slice < kEmptySlices) return Duration::zero();
  return std::min(usual, kShortest * (1 << std::min((slice - kEmptySlices) / 2, kMostDoublings)));
}

}  // namespace longhaul::runtime
