// Finds an upper bound on a loop's trip count, by running its test on ranges of values (intervals.h) until
// the test must fail.
//
// Besides loops with constant limits, this bounds the remainder of an unrolled loop (`n & 3` trips), loops
// from the thread's index to a constant, and loops that halve a value. The ranges on entry to the loop are
// found on demand, by searching backwards through the definitions and branches that lead to it.
#pragma once

#include <map>
#include <optional>

#include "rewrite/analysis/recompute.h"
#include "rewrite/analysis/simple_loop.h"
#include "rewrite/bounds/intervals.h"

namespace longhaul::rewrite {

class TripBounds {
 public:
  TripBounds(const Function& function, const FlowGraph& graph, const Dominators& dominators,
             const LoopForest& forest)
      : function_(function),
        graph_(graph),
        dominators_(dominators),
        forest_(forest),
        writes_(function, graph) {}

  // Returns the most iterations that the loop can run, or nothing if that may be more than `limit`.
  std::optional<std::uint64_t> most_trips(const SimpleLoop& loop, std::uint64_t limit);

 private:
  struct Run {
    std::uint64_t trips = 0;
    Range watched;  // This range holds the watched register's values at the header, over all iterations.
  };

  std::optional<Run> run(const SimpleLoop& loop, std::uint64_t limit, RegisterId watched);
  Range before(const Operand& operand, Position position);
  Range written_by(Position write);
  Range on_entry(RegisterId id, BlockId block);
  Range along_edge(RegisterId id, BlockId from, BlockId to);
  Range narrowed(RegisterId id, Range range, BlockId from, BlockId to);
  Range as_remainder(Position difference) const;

  const Function& function_;
  const FlowGraph& graph_;
  const Dominators& dominators_;
  const LoopForest& forest_;
  Recomputer writes_;
  std::map<std::pair<RegisterId, BlockId>, Range> on_entry_;
  int steps_left_ = 0;
  int depth_ = 0;
};

}  // namespace longhaul::rewrite
