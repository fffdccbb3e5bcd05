// How long a function's parts can run, in the units of ptx::Semantics::cost.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "rewrite/bounds/counted_loop.h"

namespace longhaul::rewrite {

// About as much as a thread should do between two looks at the clock: some 100 µs on a full GPU.
constexpr std::uint64_t kPollBudget = 8192;

// Code with no unbounded loop gets a safepoint once it may have done this much without one.
constexpr std::uint64_t kLongestUnpolled = 4 * kPollBudget;

// The cost of a call to the function of this name.
using CalleeCost = std::function<std::uint64_t(const std::string&)>;

std::uint64_t cost_of(const Instruction& instruction, const CalleeCost& callee_cost);

struct LoopCost {
  std::optional<CountedLoop> counted;
  std::uint64_t iteration = 0;  // With inner loops run to their end or their first poll.
  std::uint64_t instructions = 0;
  bool inner_loops_bounded = true;
  std::optional<std::uint64_t> total;  // Set if the loop is bounded: it ends within the budget.

  // Whether several iterations fit between two polls.
  bool is_short() const { return inner_loops_bounded && 2 * iteration <= kPollBudget; }
  // The most that it does from being entered to being left or polled.
  std::uint64_t unpolled() const { return total.value_or(is_short() ? kPollBudget : iteration); }
};

// A snapshot of a function in normal form.
struct Costs {
  // Loops count as bounded only up to `budget`.
  Costs(const Function& function, const CalleeCost& callee_cost, std::uint64_t budget);

  FlowGraph graph;
  LoopForest forest;
  Dominators dominators;
  std::vector<std::uint64_t> of_block;
  std::vector<LoopCost> of_loop;
  std::uint64_t single_pass = 0;       // With every unbounded loop run up to its first poll.
  std::optional<std::uint64_t> total;  // Set if every loop is bounded.
};

}  // namespace longhaul::rewrite
