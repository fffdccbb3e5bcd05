// Finds the induction variable that tells how far a loop has got. In `for (i = a; i + 1 < n; i += k)`, the
// base is i, the offset is 1, the step is k and the bound is n.
//
// Only the estimate of progress depends on the result, so this analysis accepts more loops than
// counted_loop.h may. The test may be anywhere in the loop, the counter may change width or miss an
// iteration, each iteration may compute the step or the bound again, and it may load the bound again.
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

// The loop continues while `base + offset` has `relation` to `bound`. Each iteration adds `step` to `base`.
struct LoopCounter {
  RegisterId base = 0;
  Position stepped;  // This instruction writes `base`.
  std::vector<Addend> offset;
  std::vector<Addend> step;
  Reading bound;
  std::optional<Position> bound_loaded;  // If each iteration loads the bound, this is the load.

  // This is the narrowest type between `base` and the test, with the test's signedness.
  Type type = Type::U32;
  std::string_view relation;  // The relation is "ne", "lt", "le", "gt" or "ge".
  bool rises = true;
  bool tested_first = false;  // This is true if the test comes before the iteration's work.
  bool has_other_exit = false;
};

// Returns the loop's counter, if it has one. The loop must have exactly one header.
std::optional<LoopCounter> find_counter(const Function& function, const FlowGraph& graph,
                                        const LoopForest& forest, const Recomputer& values, LoopId loop);

// LoopWrites tells how a loop writes one register. `sole` is set if exactly one instruction does, and `any`
// is false only if none does.
struct LoopWrites {
  std::optional<Position> sole;
  bool any = false;
};
LoopWrites writes_in_loop(const Recomputer& values, const LoopForest& forest, LoopId loop, RegisterId id);

}  // namespace longhaul::rewrite
