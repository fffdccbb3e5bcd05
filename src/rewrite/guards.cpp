#include "rewrite/guards.h"

#include "ptx/instructions.h"
#include "rewrite/fusion.h"
#include "rewrite/phases.h"

namespace longhaul::rewrite {
namespace {

// `build` is at the start of the guard, which is also where a thread resumes.
void guard_barrier(SlicedKernel& kernel, Builder& build, const Instruction& barrier, BlockId after) {
  kernel.guards_barriers = true;
  const BlockId suspend = kernel.add_site("barrier", build.block(), barrier);
  const bool reduces = barrier.has("red");
  const Value id(barrier.operands[reduces ? 1 : 0], Type::U32);
  const Value arrived = reduce_over_block(kernel, build, "popc", id, build.truth());
  build.jump_if(build.compare("eq", arrived, kernel.frame.live_threads), after);
  build.jump_if(reduce_over_block(kernel, build, "or", id, kernel.anyone_suspended(build)), suspend);
  build.assign(kernel.frame.live_threads, arrived);
  build.jump(after);

  std::vector<Instruction>& rest = kernel.function.blocks[after].code;
  if (!reduces) rest.erase(rest.begin());
}

void guard_collective(SlicedKernel& kernel, Builder& build, const Instruction& collective, BlockId after) {
  kernel.guards_collectives = true;
  const BlockId suspend = kernel.add_site("collective", build.block(), collective);
  const auto none_missing = [&](const Value& expected, const Value& present) {
    return build.compare("eq", build.bit_and(expected, build.bit_not(present)), 0);
  };
  const ptx::Synchronises kind = ptx::semantics_of(collective).synchronises;
  if (kind == ptx::Synchronises::ActiveLanes) {
    // Missing lanes are usually just in another branch, and may not be waited for. Stopping here lets those
    // that suspended in a loop converge again first, as they would have.
    build.jump_if(none_missing(kernel.frame.live_lanes, build.active_lanes()), after);
    build.jump_if(build.bit_not(kernel.slice_is_over(build)), after);
    build.branch(kernel.anyone_suspended(build), suspend, after);
    return;
  }
  const Value lanes =
      kind == ptx::Synchronises::WholeWarp ? Value(~0U) : Value(collective.operands.back(), Type::U32);
  const Value present = build.ballot(build.truth(), lanes);
  build.jump_if(none_missing(build.bit_and(kernel.frame.live_lanes, lanes), present), after);
  build.branch(build.any_lane(kernel.anyone_suspended(build), lanes), suspend, after);
}

}  // namespace

Value reduce_over_block(const SlicedKernel& kernel, Builder& build, std::string_view operation,
                        const Value& barrier, const Value& predicate) {
  const Type type = operation == "popc" ? Type::U32 : Type::Pred;
  // Before Volta a warp always arrives as one.
  const std::string_view opcode = kernel.module.sm() >= 70 && !kernel.whole_warps ? "barrier" : "bar";
  return build.compute(type, opcode, {"red", operation, ptx::name_of(type)}, {barrier, predicate});
}

Verdict<void> guard_synchronisation(SlicedKernel& kernel) {
  if (kernel.sites.empty()) return {};
  const Verdict<std::vector<Cut>> cuts = cut_blocks(kernel.function, find_exposed_synchronisation(kernel));
  if (!cuts) return tl::unexpected(cuts.error());
  for (const Cut& cut : *cuts) {
    const Instruction guarded = kernel.function.blocks[cut.after].code.front();
    Builder build(kernel.function);
    Builder(kernel.function, cut.before).jump(build.block());
    if (ptx::semantics_of(guarded).synchronises == ptx::Synchronises::Block) {
      guard_barrier(kernel, build, guarded, cut.after);
    } else {
      guard_collective(kernel, build, guarded, cut.after);
    }
  }
  return {};
}

}  // namespace longhaul::rewrite
