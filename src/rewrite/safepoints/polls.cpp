#include "rewrite/safepoints/polls.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "ptx/instructions.h"
#include "rewrite/analysis/lane_effects.h"
#include "rewrite/safepoints/strip_mine.h"

namespace longhaul::rewrite {
namespace {

// Unrolling stops at this many instructions between polls.
constexpr std::uint64_t kAmortisingInstructions = 192;
constexpr std::uint64_t kMostCopies = 16;
constexpr std::uint64_t kStressStrip = 3;
constexpr std::uint64_t kStressCopies = 2;

struct LoopTraits {
  bool synchronises = false;
  bool has_barrier = false;
  bool is_warp_synchronous = false;
  bool calls = false;
  bool has_slow_paths = false;  // ptxas expands some instruction into code with a branch.
  bool keeps_rolled = false;    // The loop has `.pragma "nounroll"`.
};

LoopTraits traits_of(const Function& function, const Loop& loop) {
  LoopTraits traits;
  for (const BlockId block : loop.blocks) {
    for (const Instruction& instruction : function.blocks[block].code) {
      const ptx::Synchronises kind = ptx::semantics_of(instruction).synchronises;
      traits.synchronises = traits.synchronises || kind != ptx::Synchronises::Nothing;
      traits.has_barrier = traits.has_barrier || kind == ptx::Synchronises::Block;
      traits.is_warp_synchronous =
          traits.is_warp_synchronous || instruction.has("volatile") || orders_exchange(instruction);
      const std::string_view opcode = instruction.opcode;
      traits.has_slow_paths =
          traits.has_slow_paths ||
          ((opcode == "sqrt" || opcode == "div" || opcode == "rcp") && instruction.has("rn"));
      traits.calls = traits.calls || instruction.opcode == "call";
      traits.keeps_rolled =
          traits.keeps_rolled || (instruction.opcode == ".pragma" && instruction.has("nounroll"));
    }
  }
  return traits;
}

// Returns a new block that polls and then goes on to `header`.
BlockId add_poll(SlicedKernel& kernel, BlockId header, const Instruction& where) {
  Builder build(kernel.function);
  kernel.add_poll(build, "loop", header, where);
  return build.block();
}

// Returns a register that is 0 from each entry into the loop until `poll` is reached, and `later` from then
// on. As the length of a strip, it makes even a loop of two trips suspend.
Value none_at_first(SlicedKernel& kernel, const Costs& costs, LoopId loop, BlockId poll, std::int64_t later) {
  Value value = Builder(kernel.function, poll).fresh(Type::U32);
  const BlockId before = costs.dominators.immediate(costs.forest[loop].headers[0]);
  for (const auto& [block, number] : {std::pair(before, Value(0)), std::pair(poll, Value(later))}) {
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

void poll_back_edges(SlicedKernel& kernel, const Costs& costs, LoopId loop, const LoopTraits& traits) {
  for (const BlockId header : costs.forest[loop].headers) {
    const std::vector<BlockId> latches = latches_of(costs.graph, costs.forest, loop, header);
    const BlockId poll = add_poll(kernel, header, back_branch(kernel.function, latches.back()));
    kernel.sites.back().is_frequent = !traits.has_barrier;
    for (const BlockId latch : latches) retarget(kernel.function.blocks[latch], header, poll);
  }
}

void poll_loop(SlicedKernel& kernel, const Costs& costs, LoopId id, bool stress) {
  const Loop& loop = costs.forest[id];
  const LoopCost& cost = costs.of_loop[id];
  const LoopTraits traits = traits_of(kernel.function, loop);
  if (!cost.is_short() || loop.headers.size() != 1) {
    poll_back_edges(kernel, costs, id, traits);
    return;
  }

  const std::uint64_t affordable = kPollBudget / std::max<std::uint64_t>(cost.iteration, 1);
  const std::uint64_t strip = stress ? kStressStrip : std::bit_floor(std::min(affordable, kLongestStrip));
  const std::uint64_t copies =
      stress ? kStressCopies
             : std::min({affordable, kMostCopies, kAmortisingInstructions / cost.instructions});
  const BlockId header = loop.headers[0];
  const Instruction where =
      back_branch(kernel.function, latches_of(costs.graph, costs.forest, id, header).back());
  // A loop that synchronises is not strip-mined, because its guards resume inside the loop, which costs what
  // a strip saves. Nor is a warp-synchronous loop, because its lanes may get strips of different lengths, and
  // would then be in different trips at the same time.
  if (cost.counted && !traits.synchronises && !traits.is_warp_synchronous && strip > 2) {
    const BlockId poll = add_poll(kernel, header, where);
    const auto further_trips = static_cast<std::int64_t>(strip - 1);
    strip_mine(kernel.function, header, *cost.counted,
               stress ? none_at_first(kernel, costs, id, poll, further_trips) : further_trips, strip, poll,
               traits.has_slow_paths);
  } else if (loop.children.empty() && !traits.synchronises && !traits.calls && !traits.keeps_rolled &&
             copies > 1) {
    unroll(kernel.function, loop, copies, add_poll(kernel, header, where));
    kernel.sites.back().is_frequent = true;
  } else {
    poll_back_edges(kernel, costs, id, traits);
  }
}

}  // namespace

OrRefusal<void> poll_loops(SlicedKernel& kernel, const Costs& costs, bool stress) {
  if (costs.forest.too_deep()) {
    return tl::unexpected(Refusal{codes::kTooLarge,
                                  fmt::format("its loops nest {} deep or more", kDeepestLoopNest),
                                  "split the kernel", kernel.function.line});
  }
  // Outer loops go first, so that the copies of an inner loop inherit their polled back edges.
  for (LoopId loop = 0; loop < costs.of_loop.size(); ++loop) {
    if (!costs.of_loop[loop].total) poll_loop(kernel, costs, loop, stress);
  }
  return {};
}

}  // namespace longhaul::rewrite
