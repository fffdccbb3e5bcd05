#include "rewrite/exits/private_exits.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "rewrite/exits/outline.h"

namespace longhaul::rewrite {
namespace {

// Returns the blocks that `entry` leads to, with `entry` first.
std::vector<BlockId> blocks_from(const FlowGraph& graph, BlockId entry) {
  std::vector<BlockId> blocks = {entry};
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    for (const BlockId next : graph.successors(blocks[i])) {
      if (std::ranges::find(blocks, next) == blocks.end()) blocks.push_back(next);
    }
  }
  std::ranges::sort(blocks, {}, [&](BlockId block) { return graph.rank(block); });
  return blocks;
}

class Privatiser {
 public:
  explicit Privatiser(SlicedKernel& kernel) : kernel_(kernel), graph_(kernel.function) {}

  void part_suspensions(const ProgressProbes& probes, BlockId suspended) {
    if (kernel_.sites.empty()) return;
    const OutlinedCode suspend = outline("suspend", blocks_from(graph_, suspended));
    std::vector<BlockId> saves;
    for (const Site& site : kernel_.sites) {
      saves.push_back(site.suspend);
      if (site.fresh_suspend != kNone) saves.push_back(site.fresh_suspend);
    }
    const std::map<BlockId, OutlinedCode> shared = outline_shared_probes(probes, saves, suspended);
    for (const BlockId save : saves) {
      kernel_.order.put_early(save);
      kernel_.function.blocks[save].code.pop_back();
      Builder build(kernel_.function, save);
      for (BlockId probe = after(save); probe != suspended; probe = after(probe)) {
        if (const auto found = shared.find(probe); found != shared.end()) {
          found->second.call(build);
          continue;
        }
        const std::vector<Instruction>& code = kernel_.function.blocks[probe].code;
        std::for_each(code.begin(), code.end() - 1, [&](const Instruction& each) { build.append(each); });
      }
      suspend.call(build);
      build.emit("exit", {}, {});
    }
  }

  void part_returns() {
    const std::vector<std::pair<BlockId, BlockId>> edges = edges_to_finish();
    if (edges.size() < 2) return;
    const OutlinedCode finish = outline("finish", blocks_from(graph_, kernel_.finish));
    for (const auto& [source, target] : edges) {
      Builder build(kernel_.function);
      finish.call(build);
      build.emit("exit", {}, {});
      retarget(kernel_.function.blocks[source], target, build.block());
      kernel_.order.put_early(build.block());
    }
  }

 private:
  // Saves and progress probes have no branches, so each has one successor.
  BlockId after(BlockId block) const { return graph_.successors(block)[0]; }

  OutlinedCode outline(std::string_view name, const std::vector<BlockId>& blocks,
                       const RegisterSet& wanted = {}) const {
    return {kernel_.module, kernel_.function, kernel_.name_for_helper(name), blocks, wanted};
  }

  std::map<BlockId, OutlinedCode> outline_shared_probes(const ProgressProbes& probes,
                                                        const std::vector<BlockId>& saves,
                                                        BlockId suspended) const {
    std::map<BlockId, std::uint32_t> users;
    for (const BlockId save : saves) {
      for (BlockId probe = after(save); probe != suspended; probe = after(probe)) ++users[probe];
    }
    std::map<BlockId, OutlinedCode> shared;
    for (const BlockId probe : probes.blocks) {
      if (users[probe] > 1)
        shared.emplace(probe, outline(fmt::format("gauge{}", probe), {probe}, probes.results));
    }
    return shared;
  }

  // Returns the edges that lead to the finish, looking through blocks that hold nothing but a jump.
  std::vector<std::pair<BlockId, BlockId>> edges_to_finish() const {
    std::vector<std::pair<BlockId, BlockId>> edges;
    for (std::vector<BlockId> targets = {kernel_.finish}; !targets.empty();) {
      const BlockId target = targets.back();
      targets.pop_back();
      for (const BlockId source : graph_.predecessors(target)) {
        if (kernel_.function.blocks[source].code.size() == 1 && graph_.successors(source).size() == 1) {
          targets.push_back(source);
        } else {
          edges.emplace_back(source, target);
        }
      }
    }
    return edges;
  }

  SlicedKernel& kernel_;
  FlowGraph graph_;
};

}  // namespace

void make_exits_private(SlicedKernel& kernel, const ProgressProbes& probes, BlockId suspended, bool batched) {
  Privatiser privatiser(kernel);
  privatiser.part_suspensions(probes, suspended);
  if (!batched) privatiser.part_returns();
}

}  // namespace longhaul::rewrite
