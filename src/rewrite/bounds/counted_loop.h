// Recognises counted loops, whose latch compares an induction variable with a loop-invariant bound. In `do {
// i += 4; } while (i < n)`, the counter and the base are i, the offset and the step are 4, and the bound is
// n. Strip mining (safepoints/strip_mine.h) changes code on the strength of the result, so it must be exact.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rewrite/analysis/simple_loop.h"

namespace longhaul::rewrite {

// Strip mining runs at most this many iterations between two polls.
constexpr std::uint64_t kLongestStrip = 1024;

// The loop continues only while `counter` has `relation` to `bound`, and the predicate `also` holds if there
// is one.
struct CountedLoop {
  BlockId latch = 0;
  Type type = Type::U32;
  std::string relation;  // The relation is "ne", "lt" or "gt".
  Operand counter;       // This register still holds the compared value at the end of the latch.
  Operand bound;         // The bound is an integer, or a register that the loop does not write.
  std::optional<Operand> also;

  // In the first iteration, the counter is the value of `base` at the header plus the sum of `offsets`.
  RegisterId base = 0;
  std::vector<Operand> offsets;
  Operand step;  // The step is a nonzero integer. It may also be a register, unless the relation is "ne".
};

std::optional<CountedLoop> recognise_counted(const SimpleLoop& loop);

}  // namespace longhaul::rewrite
