// Estimates how long a function's blocks and loops can run, in the units of ptx::Semantics::cost, which are
// integer additions. The costs decide where a thread must *poll*, that is, read the clock to learn whether
// the slice is over. For example, a loop of at most 8 iterations that cost 20 each is *bounded*, with a total
// of 160, and needs no poll. A loop that runs to a kernel parameter is unbounded.
#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "rewrite/bounds/counted_loop.h"

namespace longhaul::rewrite {

// A thread should do about this much work between two polls. It takes some 100 µs on a full GPU.
constexpr std::uint64_t kPollBudget = 8192;

// Code with no unbounded loop gets a safepoint once it may have done this much work without one.
constexpr std::uint64_t kLongestUnpolled = 4 * kPollBudget;

// A CalleeCost returns the cost of running the function of this name.
using CalleeCost = std::function<std::uint64_t(const std::string&)>;

std::uint64_t cost_of(const Instruction& instruction, const CalleeCost& callee_cost);

struct LoopCost {
  std::optional<CountedLoop> counted;
  // This is the cost of one iteration, with inner loops run to their end or their first poll.
  std::uint64_t iteration = 0;
  std::uint64_t instructions = 0;
  bool inner_loops_bounded = true;
  // This is the whole loop's cost. It is set only if the loop ends within the budget.
  std::optional<std::uint64_t> total;

  // Returns true if several iterations fit between two polls.
  bool is_short() const { return inner_loops_bounded && 2 * iteration <= kPollBudget; }
  // Returns the most work that the loop does from its entry until it exits or polls.
  std::uint64_t unpolled() const { return total.value_or(is_short() ? kPollBudget : iteration); }
};

// Costs is a snapshot of a function in normal form: it does not follow later edits.
struct Costs {
  // A loop counts as bounded only if its total cost is at most `budget`.
  Costs(const Function& function, const CalleeCost& callee_cost, std::uint64_t budget);

  bool needs_polls() const { return !total || *total > kLongestUnpolled; }

  FlowGraph graph;
  LoopForest forest;
  Dominators dominators;
  std::vector<std::uint64_t> of_block;
  std::vector<LoopCost> of_loop;
  // This is the function's cost with every unbounded loop run up to its first poll.
  std::uint64_t single_pass = 0;
  // This is the function's whole cost. It is set only if every loop is bounded.
  std::optional<std::uint64_t> total;
};

// CostTracker follows a function through passes that add a block whenever they change its costs.
class CostTracker {
 public:
  CostTracker(const Function& function, CalleeCost callee_cost, std::uint64_t budget)
      : function_(function),
        callee_cost_(std::move(callee_cost)),
        budget_(budget),
        costs_(function, callee_cost_, budget) {}

  // Measures the function again if it has gained blocks, which also changes what earlier calls returned.
  const Costs& current() {
    if (costs_.graph.size() != function_.blocks.size()) costs_ = Costs(function_, callee_cost_, budget_);
    return costs_;
  }

 private:
  const Function& function_;
  CalleeCost callee_cost_;
  std::uint64_t budget_;
  Costs costs_;
};

}  // namespace longhaul::rewrite
