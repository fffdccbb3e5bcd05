#include "rewrite/convergence/anchors.h"

#include <algorithm>
#include <string>
#include <utility>

#include "rewrite/convergence/masked_waits.h"
#include "rewrite/convergence/wait_function.h"
#include "rewrite/ir/edit.h"

namespace longhaul::rewrite {
namespace {

bool has_hold(const SlicedKernel& kernel, BlockId point) {
  return std::ranges::any_of(kernel.sites,
                             [&](const Site& site) { return site.is_hold && site.resume == point; });
}

// A lane that suspends at a hold repeats the masked wait when it resumes, and would wait for ever for a lane
// that had gone on. So the lanes of the mask vote, and either all of them suspend or none does.
void agree_on_hold(Function& function, BlockId point, const Value& mask) {
  replace_condition(function, point, [&](Builder& build, const Value& stops) {
    return build.compare("ne", build.ballot(stops, mask), 0);
  });
}

}  // namespace

Anchors take_masks(SlicedKernel& kernel, const std::vector<Meeting>& meetings,
                   const std::vector<BlockId>& funnels) {
  Anchors anchors;
  for (const BlockId block : funnels) anchors.try_emplace(block);
  for (const Meeting& meeting : meetings) {
    if (meeting.needs_anchor) anchors.try_emplace(meeting.point);
    if (meeting.needs_mask) anchors[meeting.point] = take_mask(kernel, meeting.waypoint);
  }
  return anchors;
}

void add_anchors(SlicedKernel& kernel, const Anchors& anchors, WaitFailure failure) {
  const bool waits = std::ranges::any_of(anchors, [](const auto& each) { return each.second.has_value(); });
  const std::string wait_function = waits ? add_wait_function(kernel, failure) : "";
  for (const auto& [point, mask] : anchors) {
    std::vector<Instruction> code = std::exchange(kernel.function.blocks[point].code, {});
    Builder build(kernel.function, point);
    build.synchronise_active_lanes();
    if (mask) build.call(wait_function, {mask->operand});
    for (Instruction& instruction : code) build.append(std::move(instruction));
    if (mask && has_hold(kernel, point)) agree_on_hold(kernel.function, point, *mask);
  }
}

}  // namespace longhaul::rewrite
