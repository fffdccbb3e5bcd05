#include "rewrite/convergence/anchors.h"

#include <algorithm>
#include <string>
#include <utility>

#include "rewrite/convergence/masked_waits.h"
#include "rewrite/convergence/wait_function.h"

namespace longhaul::rewrite {

Anchors take_masks(SlicedKernel& kernel, const std::vector<Meeting>& meetings,
                   const std::vector<BlockId>& funnels) {
  Anchors anchors;
  for (const BlockId block : funnels) anchors.try_emplace(block);
  for (const Meeting& meeting : meetings) {
    if (meeting.needs_anchor) anchors.try_emplace(meeting.point);
    if (meeting.needs_mask) anchors[meeting.point] = take_mask(kernel, meeting.gate);
  }
  return anchors;
}

void add_anchors(SlicedKernel& kernel, const Anchors& anchors) {
  const bool waits = std::ranges::any_of(anchors, [](const auto& each) { return each.second.has_value(); });
  const std::string wait_function = waits ? add_wait_function(kernel) : "";
  for (const auto& [point, mask] : anchors) {
    std::vector<Instruction> code = std::exchange(kernel.function.blocks[point].code, {});
    Builder build(kernel.function, point);
    build.synchronise_active_lanes();
    if (mask) call_wait_function(build, wait_function, *mask);
    for (Instruction& instruction : code) build.append(std::move(instruction));
  }
}

}  // namespace longhaul::rewrite
