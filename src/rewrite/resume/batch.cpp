#include "rewrite/resume/batch.h"

#include <cstddef>

namespace longhaul::rewrite {

void add_batch_safepoint(SlicedKernel& kernel) {
  kernel.add_site("block", kernel.body, {.line = kernel.function.line});
}

void advance_in_batch(const SlicedKernel& kernel, Builder& build, bool whole_warps, BlockId done) {
  const Frame& frame = kernel.frame;
  build.assign(frame.blocks_left, build.sub(frame.blocks_left, 1));
  build.jump_if(build.compare("eq", frame.blocks_left, 0), done);
  Value carry = 0;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const Value& index = frame.block_index[axis];
    const Value step =
        kernel.parameter(build, Type::U32, offsetof(protocol::Parameters, batch_step) + (4 * axis));
    const Value extent =
        kernel.parameter(build, Type::U32, offsetof(protocol::Parameters, grid) + (4 * axis));
    const Value sum = build.add(build.add(index, step), carry);
    carry = build.select(build.compare("ge", sum, extent), 1, 0);
    // If the sum is below the extent, the difference wraps around to something larger.
    build.assign(index, axis == 2 ? sum : build.min(sum, build.sub(sum, extent)));
  }
  build.assign(frame.resume_word, 0);
  build.assign(frame.warp_word, 0);
  const Value over = kernel.slice_is_over(build);
  build.branch(whole_warps ? build.any_lane(over, ~0U) : over, kernel.sites.back().suspend, kernel.top);
}

}  // namespace longhaul::rewrite
