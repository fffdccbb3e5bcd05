#include "rewrite/polls.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "ptx/instructions.h"
#include "rewrite/fusion.h"
#include "rewrite/strip_mine.h"

namespace longhaul::rewrite {
namespace {

// From this many instructions on, a body can carry a poll in every iteration.
constexpr std::uint64_t kAmortisingInstructions = 192;
constexpr std::uint64_t kMostCopies = 16;
constexpr std::uint64_t kLongestStrip = 1024;
constexpr std::uint64_t kStressStrip = 3;
constexpr std::uint64_t kStressCopies = 2;
// ptxas 12 and 13 unroll loops of up to about 25 instructions.
constexpr std::uint64_t kLargestUnrolledByPtxas = 48;

struct LoopTraits {
  bool synchronises = false;
  bool calls = false;
  bool keeps_rolled = false;  // `.pragma "nounroll"`.
  bool compares_floats = false;
  std::size_t exits = 0;
};

LoopTraits traits_of(const Function& function, const Costs& costs, LoopId loop) {
  LoopTraits traits;
  for (const BlockId block : costs.forest[loop].blocks) {
    const std::vector<Instruction>& code = function.blocks[block].code;
    const auto leaves = std::ranges::count_if(
        costs.graph.successors(block), [&](BlockId next) { return !costs.forest.contains(loop, next); });
    traits.exits += leaves;
    for (const Instruction& instruction : code) {
      traits.synchronises =
          traits.synchronises || ptx::semantics_of(instruction).synchronises != ptx::Synchronises::Nothing;
      traits.calls = traits.calls || instruction.opcode == "call";
      traits.keeps_rolled =
          traits.keeps_rolled || (instruction.opcode == ".pragma" && instruction.has("nounroll"));
      if (leaves != 0 && instruction.opcode == "setp") {
        traits.compares_floats = ptx::is_float(ptx::type_of(instruction).value_or(Type::B32));
      }
    }
  }
  return traits;
}

bool ptxas_may_unroll(const LoopCost& cost, const LoopTraits& traits) {
  if (cost.instructions > kLargestUnrolledByPtxas || traits.keeps_rolled || traits.exits != 1) return false;
  if (!cost.counted) return !traits.compares_floats;
  return !cost.counted->also && cost.counted->step.is(Operand::Kind::Integer);
}

// A block that polls, and then goes on to `header`.
BlockId add_poll(SlicedKernel& kernel, BlockId header, const Instruction& where) {
  Builder build(kernel.function);
  kernel.add_poll(build, "loop", header, where);
  return build.block();
}

// 0 until `poll` has been reached, so that even a loop of two trips suspends.
Value none_at_first(SlicedKernel& kernel, BlockId poll, std::int64_t later) {
  Value value = Builder(kernel.function, poll).fresh(Type::U32);
  for (const auto& [block, number] : {std::pair(kernel.top, Value(0)), std::pair(poll, Value(later))}) {
    Builder(kernel.function, block).assign(value, number);
    std::vector<Instruction>& code = kernel.function.blocks[block].code;
    std::rotate(code.begin(), code.end() - 1, code.end());
  }
  return value;
}

// The last copy's back edges go to `poll`.
void unroll(Function& function, const Loop& loop, std::uint64_t copies, BlockId poll) {
  BlockId next_header = poll;
  for (std::uint64_t copy = 1; copy < copies; ++copy) {
    std::unordered_map<BlockId, BlockId> copy_of;
    for (const BlockId block : loop.blocks) {
      copy_of[block] = static_cast<BlockId>(function.blocks.size());
      function.blocks.push_back(function.blocks[block]);
    }
    for (const BlockId block : loop.blocks) {
      for_each_target(function.blocks[copy_of[block]], [&](BlockId& target) {
        if (target == loop.headers[0]) {
          target = next_header;
        } else if (const auto found = copy_of.find(target); found != copy_of.end()) {
          target = found->second;
        }
      });
    }
    next_header = copy_of[loop.headers[0]];
  }
  for (const BlockId block : loop.blocks) retarget(function.blocks[block], loop.headers[0], next_header);
}

Instruction back_branch(const Function& function, BlockId latch) {
  const std::vector<Instruction>& code = function.blocks[latch].code;
  const auto written =
      std::find_if(code.rbegin(), code.rend(), [](const Instruction& each) { return each.line != 0; });
  return written == code.rend() ? Instruction{} : *written;
}

void poll_back_edges(SlicedKernel& kernel, const Costs& costs, LoopId loop) {
  for (const BlockId header : costs.forest[loop].headers) {
    const std::vector<BlockId> latches = latches_of(costs.graph, costs.forest, loop, header);
    const BlockId poll = add_poll(kernel, header, back_branch(kernel.function, latches.back()));
    for (const BlockId latch : latches) retarget(kernel.function.blocks[latch], header, poll);
  }
}

Verdict<void> poll_loop(SlicedKernel& kernel, const Costs& costs, LoopId id) {
  const Loop& loop = costs.forest[id];
  const LoopCost& cost = costs.of_loop[id];
  if (!cost.inner_loops_bounded || loop.headers.size() != 1 || cost.instructions >= kAmortisingInstructions) {
    poll_back_edges(kernel, costs, id);
    return {};
  }
  const LoopTraits traits = traits_of(kernel.function, costs, id);
  if (ptxas_may_unroll(cost, traits)) {
    if (auto checked = check_carried_products(kernel.function, loop); !checked) return checked;
  }

  const std::uint64_t affordable = kPollBudget / std::max<std::uint64_t>(cost.iteration, 1);
  const std::uint64_t strip =
      kernel.stress ? kStressStrip : std::bit_floor(std::min(affordable, kLongestStrip));
  const std::uint64_t copies =
      kernel.stress ? kStressCopies
                    : std::min({affordable, kMostCopies, kAmortisingInstructions / cost.instructions});
  const BlockId header = loop.headers[0];
  const Instruction where =
      back_branch(kernel.function, latches_of(costs.graph, costs.forest, id, header).back());
  // Guards resume inside the loop, which would cost a strip what it saves.
  if (cost.counted && !traits.synchronises && strip > 2) {
    const BlockId poll = add_poll(kernel, header, where);
    const auto further_trips = static_cast<std::int64_t>(strip - 1);
    strip_mine(kernel.function, header, *cost.counted,
               kernel.stress ? none_at_first(kernel, poll, further_trips) : further_trips, poll);
  } else if (loop.children.empty() && !traits.synchronises && !traits.calls && !traits.keeps_rolled &&
             copies > 1) {
    unroll(kernel.function, loop, copies, add_poll(kernel, header, where));
  } else {
    poll_back_edges(kernel, costs, id);
  }
  return {};
}

// The outermost bounded loop around the block, or kNone.
LoopId bounded_loop_around(const Costs& costs, BlockId block) {
  LoopId bounded = kNone;
  for (LoopId loop = costs.forest.innermost(block); loop != kNone && costs.of_loop[loop].total;
       loop = costs.forest[loop].parent) {
    bounded = loop;
  }
  return bounded;
}

// Parameter variables hold the arguments from the first store to the last load of a call sequence.
bool opens_call_sequence(const Instruction& instruction) {
  return instruction.opcode == "st" && instruction.has("param");
}

std::vector<Position> find_long_stretches(const Function& function, const Costs& costs,
                                          const CalleeCost& callee_cost) {
  std::vector<Position> positions;
  std::vector<std::uint64_t> spent_after(costs.graph.size());
  for (const BlockId block : costs.graph.order()) {
    std::uint64_t spent = 0;
    for (const BlockId source : costs.graph.predecessors(block)) spent = std::max(spent, spent_after[source]);
    if (const LoopId loop = bounded_loop_around(costs, block); loop != kNone) {
      spent_after[block] =
          spent + (costs.forest[loop].headers[0] == block ? costs.of_loop[loop].total.value_or(0) : 0);
      continue;
    }
    const std::vector<Instruction>& code = function.blocks[block].code;
    const std::size_t end = terminator_index(function.blocks[block]);
    if (spent + costs.of_block[block] <= kLongestUnpolled) {
      spent_after[block] = spent + costs.of_block[block];
      continue;
    }
    // Only a block's start, and what comes before its first call or opens a later one, is outside call
    // sequences.
    bool passing_arguments = false;
    bool after_call = false;
    for (std::size_t index = 0; index <= end; ++index) {
      const Instruction& instruction = code[index];
      const bool starts_call = opens_call_sequence(instruction) || instruction.opcode == "call";
      const bool outside = !passing_arguments && (!after_call || starts_call);
      if (spent > kLongestUnpolled && outside && index != end) {
        positions.push_back({block, index});
        spent = 0;
      }
      passing_arguments = (passing_arguments || starts_call) && instruction.opcode != "call";
      after_call = after_call || instruction.opcode == "call";
      spent += cost_of(instruction, callee_cost);
    }
    spent_after[block] = spent;
  }
  std::ranges::stable_sort(positions, {}, &Position::block);
  return positions;
}

}  // namespace

Verdict<void> poll_long_stretches(SlicedKernel& kernel, const CalleeCost& callee_cost) {
  const Costs costs(kernel.function, callee_cost, loop_budget(kernel.stress));
  const Verdict<std::vector<Cut>> cuts =
      cut_blocks(kernel.function, find_long_stretches(kernel.function, costs, callee_cost));
  if (!cuts) return tl::unexpected(cuts.error());
  for (const Cut& cut : *cuts) {
    Builder build(kernel.function, cut.before);
    kernel.add_poll(build, "stretch", cut.after, kernel.function.blocks[cut.after].code.front());
  }
  return {};
}

Verdict<void> poll_loops(SlicedKernel& kernel, const CalleeCost& callee_cost) {
  const Costs costs(kernel.function, callee_cost, loop_budget(kernel.stress));
  if (costs.forest.too_deep()) {
    return tl::unexpected(Refusal{"too-large",
                                  fmt::format("its loops nest {} deep or more", kDeepestLoopNest),
                                  "split the kernel", kernel.function.line});
  }
  // Outer loops go first, so that the copies of an inner loop inherit their polled back edges.
  for (LoopId loop = 0; loop < costs.of_loop.size(); ++loop) {
    if (costs.of_loop[loop].total) continue;
    if (auto polled = poll_loop(kernel, costs, loop); !polled) return polled;
  }
  return {};
}

}  // namespace longhaul::rewrite
