// Recognises loops that compare a steadily moving counter with a fixed bound.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rewrite/analysis/simple_loop.h"

namespace longhaul::rewrite {

constexpr std::uint64_t kLongestStrip = 1024;

// The loop goes round again only while `counter relation bound`, and `also` if there is one.
struct CountedLoop {
  BlockId latch = 0;
  Type type = Type::U32;
  std::string relation;  // "ne", "lt" or "gt".
  Operand counter;       // A register that still holds the compared value at the end of the latch.
  Operand bound;         // An integer, or a register that the loop does not write.
  std::optional<Operand> also;

  // In the first iteration the counter is `base` as the header finds it, plus the sum of `offsets`.
  RegisterId base = 0;
  std::vector<Operand> offsets;
  Operand step;  // An integer other than 0, or, unless the relation is "ne", a register.
};

std::optional<CountedLoop> recognise_counted(const SimpleLoop& loop);

}  // namespace longhaul::rewrite
