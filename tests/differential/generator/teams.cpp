// Narrowing a team, and statements that meet at barriers.
#include <fmt/core.h>

#include "differential/generator/statements.h"

namespace longhaul::differential {
namespace {

// The operands that name the team's barrier.
std::string barrier_of(Routine& r, const Scope& scope) {
  if (scope.team == Team::Warps) return fmt::format("{}, {}", scope.barrier, scope.thread_count);
  return r.random.percent(85) ? "0" : "15";
}

void synchronise(Routine& r, const Scope& scope) {
  const char* opcode = r.random.pick({"bar.sync", "bar.sync", "barrier.sync", "barrier.cta.sync.aligned"});
  r.emit(opcode, {barrier_of(r, scope)});
}

std::string any_thread(Routine& r, unsigned first, unsigned count) {
  return r.compute("add.u32", {r.compute("mul.hi.u32", {r.hash, count}), first});
}

Scope warps_of(Routine& r, const Scope& scope, unsigned first_thread, unsigned thread_count) {
  Scope part = scope;
  part.team = Team::Warps;
  part.escapes.clear();
  part.barrier = r.program.next_barrier++;
  part.first_thread = first_thread;
  part.thread_count = thread_count;
  return part;
}

Scope whole_warp(Routine& r, const Scope& scope) {
  Scope warp = scope;
  warp.team = Team::Lanes;
  warp.escapes.clear();
  warp.uniform.push_back(r.compute("shr.u32", {r.thread, 5}));
  return warp;
}

// Fixed groups of lanes, as a tiled partition makes.
Scope lane_group(Routine& r, const Scope& scope) {
  const unsigned width = r.random.pick({2, 4, 8, 16});
  Scope group = whole_warp(r, scope);
  const std::string first_lane = r.compute("and.b32", {r.thread, 32 - width});
  group.mask = r.compute("and.b32", {r.compute("shl.b32", {(1U << width) - 1, first_lane}), scope.mask});
  group.uniform.push_back(r.compute("add.u32", {group.uniform.back(), first_lane}));
  return group;
}

unsigned any_warp_boundary(Routine& r) { return 32 * r.random.between(1, r.program.threads / 32 - 1); }

// Two tiles take turns, since a thread may write for the next meeting while another still reads.
void roaming_exchange(Routine& r) {
  const std::string turn_address = at(tile_word(r, Tile::Lanes, r.thread));
  const std::string turn = r.compute("xor.b32", {r.compute("ld.shared.u32", {turn_address}), 1});
  r.emit("st.shared.u32", {turn_address, turn});
  const std::string tile = r.compute(
      "selp.b32", {tile_word(r, Tile::Block, 0), tile_word(r, Tile::Warps, 0), r.test("eq.u32", {turn, 0})});
  r.emit("st.shared.u32", {at(r.compute("mad.lo.u32", {r.thread, 4, tile})), r.hash});
  r.emit("barrier.sync", {0});
  stir(r, r.compute("ld.shared.u32",
                    {at(r.compute("mad.lo.u32", {any_thread(r, 0, r.program.threads), 4, tile}))}));
}

}  // namespace

Scope narrow(Routine& r, const Scope& scope) {
  if (scope.team == Team::Thread || r.random.percent(r.program.keeps_step ? 96 : 50)) return scope;
  if (r.random.percent(55)) return scope.alone();
  return scope.team > Team::Lanes && r.random.percent(60) ? whole_warp(r, scope) : lane_group(r, scope);
}

// The result is equal across the team, so it can steer a branch that holds more barriers. The unaligned
// `barrier.red` is left out: on an H100 it faults or hangs when a warp reaches it in parts.
void barrier_reduction(Routine& r, const Scope& scope) {
  const std::string barrier = barrier_of(r, scope);
  const std::string rare = condition(r, scope.alone(), r.program.threads + 1);
  std::string result;
  if (r.random.percent(50)) {
    result = r.compute("bar.red.popc.u32", {barrier, condition(r, scope.alone())});
  } else if (r.random.percent(50)) {
    result = r.compute("selp.u32", {3, 8, r.compute("bar.red.or.pred", {barrier, rare})});
  } else {
    result = r.compute("selp.u32", {3, 8, r.compute("bar.red.and.pred", {barrier, negated(rare)})});
  }
  stir(r, result);
  if (r.program.statements_left <= 0 || r.random.percent(50)) return;
  Scope after = scope;
  after.uniform.push_back(result);
  statement(r, after);
}

// The word of a thread that has exited is the last one it wrote, and it met a barrier after that.
void barrier_exchange(Routine& r, const Scope& scope) {
  const bool whole = scope.team == Team::Block;
  const Tile tile = whole ? Tile::Block : Tile::Warps;
  r.emit("st.shared.u32", {at(tile_word(r, tile, r.thread)), r.hash});
  synchronise(r, scope);
  Scope between = scope;
  between.escapes.clear();
  if (r.program.statements_left > 0 && r.random.percent(60)) statement(r, between);
  const std::string other =
      whole ? any_thread(r, 0, r.program.threads) : any_thread(r, scope.first_thread, scope.thread_count);
  stir(r, r.compute("ld.shared.u32", {at(tile_word(r, tile, other))}));
  synchronise(r, scope);
}

void split_warps(Routine& r, const Scope& scope) {
  const unsigned boundary = any_warp_boundary(r);
  const Scope low = warps_of(r, scope, 0, boundary);
  const Scope high = warps_of(r, scope, boundary, r.program.threads - boundary);
  const std::string upper = r.new_name("HighWarps");
  const std::string end = r.new_name("EndWarps");
  r.emit_if(r.test("ge.u32", {r.thread, boundary}), "bra", {upper});
  sequence(r, low);
  r.emit("bra.uni", {end});
  r.place(upper);
  sequence(r, high);
  r.place(end);
}

// The low warps produce and the high warps consume. Each side works on after its `bar.arrive`.
void hand_over(Routine& r, const Scope& scope) {
  const unsigned boundary = any_warp_boundary(r);
  const unsigned full = r.program.next_barrier++;
  const unsigned empty = r.program.next_barrier++;
  const Scope work = whole_warp(r, scope).share(2);
  const std::string consumer = r.new_name("Consumer");
  const std::string end = r.new_name("EndHandOver");
  r.emit_if(r.test("ge.u32", {r.thread, boundary}), "bra", {consumer});
  r.emit("st.shared.u32", {at(tile_word(r, Tile::Warps, r.thread)), r.hash});
  r.emit("bar.arrive", {full, r.program.threads});
  statement(r, work);
  r.emit("bar.sync", {empty, r.program.threads});
  r.emit("bra.uni", {end});
  r.place(consumer);
  statement(r, work);
  r.emit("bar.sync", {full, r.program.threads});
  stir(r, r.compute("ld.shared.u32", {at(tile_word(r, Tile::Warps, any_thread(r, 0, boundary)))}));
  r.emit("bar.arrive", {empty, r.program.threads});
  r.place(end);
}

void roaming_meeting(Routine& r, const Scope& scope) {
  const std::string& opcode = r.program.roaming_meeting;
  if (opcode == "barrier.sync") return roaming_exchange(r);
  stir(r, r.compute(opcode, {opcode.starts_with("vote") ? condition(r, scope) : r.hash, -1}));
}

}  // namespace longhaul::differential
