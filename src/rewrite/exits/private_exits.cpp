#include "rewrite/exits/private_exits.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "rewrite/exits/outline.h"

namespace longhaul::rewrite {
namespace {

// The entry comes first.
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

  void part_suspensions(const ProgressProbes& gauges, BlockId suspended) {
    if (kernel_.sites.empty()) return;
    const OutlinedCode suspend = outline("suspend", blocks_from(graph_, suspended));
    std::vector<BlockId> saves;
    for (const Site& site : kernel_.sites) {
      saves.push_back(site.suspend);
      if (site.fresh_suspend != kNone) saves.push_back(site.fresh_suspend);
    }
    const std::map<BlockId, OutlinedCode> shared = outline_shared_gauges(gauges, saves, suspended);
    for (const BlockId save : saves) {
      kernel_.order.put_early(save);
      kernel_.function.blocks[save].code.pop_back();
      Builder build(kernel_.function, save);
      for (BlockId gauge = after(save); gauge != suspended; gauge = after(gauge)) {
        if (const auto found = shared.find(gauge); found != shared.end()) {
          found->second.call(build);
          continue;
        }
        const std::vector<Instruction>& code = kernel_.function.blocks[gauge].code;
        std::for_each(code.begin(), code.end() - 1, [&](const Instruction& each) { build.append(each); });
      }
      suspend.call(build);
      build.emit("exit", {}, {});
    }
  }

  void part_returns() {
    const std::vector<std::pair<BlockId, BlockId>> edges = edges_to_finish();
    if (edges.size() < 2 || kernel_.batched) return;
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
  // Saves and gauges have no branches.
  BlockId after(BlockId block) const { return graph_.successors(block)[0]; }

  OutlinedCode outline(std::string_view name, const std::vector<BlockId>& blocks,
                       const RegisterSet& wanted = {}) const {
    // A `%` may only begin a name.
    std::string full_name = fmt::format("__longhaul_{}_{}", name, kernel_.function.name);
    std::ranges::replace(full_name, '%', '$');
    return {kernel_.module, kernel_.function, std::move(full_name), blocks, wanted};
  }

  std::map<BlockId, OutlinedCode> outline_shared_gauges(const ProgressProbes& gauges,
                                                        const std::vector<BlockId>& saves,
                                                        BlockId suspended) const {
    std::map<BlockId, std::uint32_t> users;
    for (const BlockId save : saves) {
      for (BlockId gauge = after(save); gauge != suspended; gauge = after(gauge)) ++users[gauge];
    }
    std::map<BlockId, OutlinedCode> shared;
    for (const BlockId gauge : gauges.blocks) {
      if (users[gauge] > 1)
        shared.emplace(gauge, outline(fmt::format("gauge{}", gauge), {gauge}, gauges.results));
    }
    return shared;
  }

  // Looks through blocks that hold nothing but a jump.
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

void make_exits_private(SlicedKernel& kernel, const ProgressProbes& gauges, BlockId suspended) {
  Privatiser privatiser(kernel);
  privatiser.part_suspensions(gauges, suspended);
  privatiser.part_returns();
}

}  // namespace longhaul::rewrite
