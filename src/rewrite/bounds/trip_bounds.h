// Finds how often a loop can go round at most, by running its test on ranges of values (intervals.h).
//
// Besides constants, that bounds what a compiler leaves of an unrolled loop (`n & 3` trips), loops from the
// thread's index to a constant, and halving loops. The ranges that a loop starts with are found on demand,
// backwards through the definitions and the branches that lead to it.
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

  // Nothing if it may be more than `limit`.
  std::optional<std::uint64_t> most_trips(const SimpleLoop& loop, std::uint64_t limit);

 private:
  struct Run {
    std::uint64_t trips = 0;
    Range watched;  // At the header, over all trips.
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
