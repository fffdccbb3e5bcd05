#include "rewrite/convergence/loop_exits.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "rewrite/analysis/lane_effects.h"
#include "rewrite/convergence/funnel.h"

namespace longhaul::rewrite {
namespace {

class ExitJoiner {
 public:
  ExitJoiner(SlicedKernel& kernel, const WarpFlow& flow)
      : kernel_(kernel),
        needs_(flow.original.needs),
        divergence_(flow.divergence),
        endings_(flow.endings),
        forest_(endings_.forest),
        sensitive_(endings_.graph.size()),
        exchanges_(endings_.graph.size()) {
    for (const BlockId block : endings_.graph.order()) {
      for (const Instruction& instruction : kernel.function.blocks[block].code) {
        if (needs_.includes(instruction)) sensitive_[block] = instruction.line;
        exchanges_[block] = exchanges_[block] || sensitive_[block] || may_exchange(instruction);
      }
    }
  }

  OrRefusal<std::vector<BlockId>> run() {
    if (std::ranges::count(exchanges_, true) == 0) return common_exits_;
    std::vector<bool> has_changed(forest_.loops().size());
    for (auto id = static_cast<LoopId>(forest_.loops().size()); id-- > 0;) {
      if (!has_changed[id]) {
        const OrRefusal<bool> changed = visit(id);
        if (!changed) return tl::unexpected(changed.error());
        has_changed[id] = *changed;
      }
      if (has_changed[id] && forest_[id].parent != kNone) has_changed[forest_[id].parent] = true;
    }
    return common_exits_;
  }

 private:
  // Returns true if it joined the exits of the loop.
  OrRefusal<bool> visit(LoopId id) {
    const Loop& loop = forest_[id];
    if (loop.headers.size() > 1) {
      for (const BlockId block : loop.blocks) {
        if (sensitive_[block] && divergence_.divergent_blocks[block])
          return refuse_warp_synchronous("inside a loop with several entries", *sensitive_[block]);
      }
    }
    const EdgesByTarget exits = exits_of(id);
    const auto is_parting = [&](const auto& exit) {
      return std::ranges::any_of(exit.second,
                                 [&](BlockId source) { return divergence_.may_part_lanes(source); });
    };
    if (exits.size() < 2 || std::ranges::none_of(exits, is_parting)) return false;
    const auto targets = exits | std::views::keys;
    const std::vector<BlockId> after =
        endings_.blocks_until({targets.begin(), targets.end()}, join_after(id));
    if (std::ranges::none_of(after, [&](BlockId block) { return exchanges_[block]; })) return false;
    if (!needs_.is_lockstep() || !may_spin(loop)) {
      common_exits_.push_back(funnel(kernel_.function, exits));
      return true;
    }
    for (const BlockId block : after) {
      if (const auto line = sensitive_[block])
        return refuse_warp_synchronous("after one of several exits of a loop that may wait for another lane",
                                       *line);
    }
    return false;
  }

  EdgesByTarget exits_of(LoopId id) const {
    EdgesByTarget exits;
    for (const BlockId block : forest_[id].blocks) {
      for (const BlockId next : endings_.graph.successors(block)) {
        if (!forest_.contains(id, next) && !endings_.leaves(next)) exits[next].push_back(block);
      }
    }
    return exits;
  }

  // Returns the place where all of the loop's exits join.
  BlockId join_after(LoopId id) const {
    BlockId joined = forest_[id].headers[0];
    while (joined != kNone && forest_.contains(id, joined)) joined = endings_.post_dominator[joined];
    return joined;
  }

  bool may_spin(const Loop& loop) const {
    return std::ranges::any_of(loop.blocks, [&](BlockId block) {
      return std::ranges::any_of(kernel_.function.blocks[block].code, can_wait_on);
    });
  }

  SlicedKernel& kernel_;
  const ConvergenceNeeds& needs_;
  const Divergence& divergence_;
  const Endings& endings_;
  const LoopForest& forest_;
  // For each block, this holds the line of an instruction that depends on convergence, if it has one.
  std::vector<std::optional<std::uint32_t>> sensitive_;
  // This marks those blocks, and the ones with an instruction that may exchange.
  std::vector<bool> exchanges_;
  std::vector<BlockId> common_exits_;
};

}  // namespace

OrRefusal<std::vector<BlockId>> join_loop_exits(SlicedKernel& kernel, const WarpFlow& flow) {
  return ExitJoiner(kernel, flow).run();
}

}  // namespace longhaul::rewrite
