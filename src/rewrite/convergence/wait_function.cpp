#include "rewrite/convergence/wait_function.h"

#include <utility>

namespace longhaul::rewrite {
namespace {

constexpr std::int64_t kTriesBeforeTrap = 1 << 16;
constexpr std::int64_t kTriesBeforeGoingOn = 3;

void write_wait_loop(Builder& build, const Value& mask, WaitFailure failure) {
  const Value tries = build.copy(0);
  const BlockId again = build.new_block();
  const BlockId together = build.new_block();
  build.jump(again);

  build.move_to(again);
  build.compute(Type::Pred, "vote", {"sync", "uni", "pred"}, {build.truth(), mask});
  const Value present = build.ballot(build.truth(), mask);
  const Value active = build.active_lanes();
  const Value misses_a_lane = build.compare("ne", build.bit_and(present, build.bit_not(active)), 0);
  // All lanes of the mask must leave in the same try, even if they are apart. So a wait that may give up
  // takes no vote, which lanes that are here for another wait could sway.
  const Value repeats =
      failure == WaitFailure::Traps
          ? build.any_lane(misses_a_lane, active)
          : build.bit_and(misses_a_lane, build.compare("lt", tries, kTriesBeforeGoingOn - 1));
  build.jump_if(build.bit_not(repeats), together);
  build.assign(tries, build.add(tries, 1));
  if (failure == WaitFailure::Traps) build.trap_if(build.compare("eq", tries, kTriesBeforeTrap));
  build.jump(again);

  build.move_to(together);
  build.emit("ret", {}, {});
}

}  // namespace

std::string add_wait_function(SlicedKernel& kernel, WaitFailure failure) {
  Function function;
  function.name = kernel.name_for_helper("wait");
  Builder build(function);
  const Value mask = build.fresh(Type::U32);
  function.signature.parameters.push_back({.space = Space::Reg, .type = Type::B32, .register_id = mask.id()});
  write_wait_loop(build, mask, failure);
  return kernel.module.functions.emplace_back(std::move(function)).name;
}

bool calls_wait_function(const Instruction& call) {
  return call.operands[1].name.starts_with("__longhaul_wait_");
}

}  // namespace longhaul::rewrite
