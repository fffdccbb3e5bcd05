// Finds the counter that tells how far a loop has come.
//
// Only an estimate rests on it, so it takes more than counted_loop.h may: a test anywhere in the loop, a
// counter that changes width or skips a trip, and a step or a bound that each trip computes or loads again.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "rewrite/analysis/loops.h"
#include "rewrite/analysis/recompute.h"

namespace longhaul::rewrite {

struct Addend {
  Reading reading;
  bool subtracted = false;
};

// The loop goes on while `base + offset relation bound`, and adds `step` to `base`.
struct LoopCounter {
  RegisterId base = 0;
  Position stepped;  // Where `base` is written.
  std::vector<Addend> offset;
  std::vector<Addend> step;
  Reading bound;
  std::optional<Position> bound_loaded;  // If each trip loads it.

  Type type = Type::U32;      // The narrowest on the way from `base` to the test, with the test's signedness.
  std::string_view relation;  // "ne", "lt", "le", "gt" or "ge".
  bool rises = true;
  bool tested_first = false;  // Before the trip's work.
  bool has_other_exit = false;
};

// `loop` has one header.
std::optional<LoopCounter> find_counter(const Function& function, const FlowGraph& graph,
                                        const LoopForest& forest, const Recomputer& values, LoopId loop);

// The one place in the loop that writes the register, if there is exactly one; and whether there is any.
struct LoopWrites {
  std::optional<Position> sole;
  bool any = false;
};
LoopWrites writes_in_loop(const Recomputer& values, const LoopForest& forest, LoopId loop, RegisterId id);

}  // namespace longhaul::rewrite
