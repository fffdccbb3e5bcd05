#include "rewrite/convergence/settle.h"

#include <utility>

#include "rewrite/analysis/loops.h"
#include "rewrite/convergence/doubtful_meetings.h"
#include "rewrite/convergence/loop_exits.h"
#include "rewrite/convergence/masked_waits.h"

namespace longhaul::rewrite {

void add_preheaders(SlicedKernel& kernel) {
  const FlowGraph graph(kernel.function);
  const LoopForest forest(graph);
  for (LoopId loop = 0; loop < forest.loops().size(); ++loop) {
    for (const BlockId header : forest[loop].headers) {
      Builder build(kernel.function);
      build.jump(header);
      for (const BlockId source : graph.predecessors(header)) {
        if (!forest.contains(loop, source)) retarget(kernel.function.blocks[source], header, build.block());
      }
    }
  }
}

OrRefusal<SettledFlow> settle_meeting_points(SlicedKernel& kernel, const OriginalTraits& original,
                                             bool batched) {
  std::vector<BlockId> funnels;
  for (bool is_first = true;; is_first = false) {
    WarpFlow flow(kernel, original, batched);
    if (is_first) {
      if (auto checked = check_doubtful_meetings(kernel, flow); !checked)
        return tl::unexpected(checked.error());
    }
    const OrRefusal<std::vector<BlockId>> joined = join_loop_exits(kernel, flow);
    if (!joined) return tl::unexpected(joined.error());
    funnels.insert(funnels.end(), joined->begin(), joined->end());
    if (!joined->empty() || separate_yielding_sides(kernel, flow)) continue;
    const std::vector<BlockId> gathered = gather_jumping_lanes(kernel, flow, funnels);
    funnels.insert(funnels.end(), gathered.begin(), gathered.end());
    if (!gathered.empty()) continue;
    for (const BlockId block : flow.endings.graph.order()) {
      if (flow.endings.is_side_exit[block]) kernel.order.put_early(block);
    }
    return SettledFlow{std::move(flow), std::move(funnels)};
  }
}

}  // namespace longhaul::rewrite
