// Bounds how often a loop goes round, and the values that it carries from one iteration to the next.
//
// A counter with a fixed step has a closed form. Any other loop is unrolled far enough to bound one that
// halves or doubles a value, as a reduction does.
#pragma once

#include <vector>

#include "rewrite/cost/term_graph.h"

namespace longhaul::rewrite {

// A Carried value is that of a register which the loop writes.
struct Carried {
  Type type = Type::B32;
  TermId on_entry = 0;
  TermId at_header = 0;  // This term is unknown until the loop is solved.
  TermId at_latch = 0;
};

struct LoopTerms {
  TermId first = 0;  // A term that does not vary since this one is the same in every iteration.
  std::vector<Carried> carried;
  std::vector<TermId> narrowed;  // The branches that lead to the loop have narrowed these terms.
  std::vector<Fact> tests;       // All of these hold in an iteration that is followed by another.
};

// Returns a bound on the number of iterations, and resolves the carried values that it can. Solve an outer
// loop before those inside it.
TermId solve_loop(TermGraph& graph, const LoopTerms& loop);

}  // namespace longhaul::rewrite
