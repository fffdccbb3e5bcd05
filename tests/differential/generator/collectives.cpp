// Statements in which the lanes of a warp meet. A mask may name lanes that have exited or never existed.
#include "differential/generator/statements.h"

namespace longhaul::differential {
namespace {

// Trimmed to the mask, because groups with different masks may execute one instruction together.
std::string ballot(Routine& r, const std::string& guard, const std::string& mask) {
  return r.compute("and.b32", {r.compute("vote.sync.ballot.b32", {guard, mask}), mask});
}

std::string living_lanes(Routine& r, const Scope& scope) {
  return ballot(r, r.test("eq.u32", {r.thread, r.thread}), scope.mask);
}

std::string has_lane(Routine& r, const std::string& lanes, const std::string& lane) {
  return r.test("ne.u32", {r.compute("and.b32", {r.compute("shr.u32", {lanes, lane}), 1}), 0});
}

// What comes from a lane that takes no part is undefined, so it is dropped.
void shuffle(Routine& r, const Scope& scope) {
  const std::string living = living_lanes(r, scope);
  const std::string lane = r.compute("and.b32", {r.thread, 31});
  const unsigned distance = r.random.pick({1, 1, 2, 4, 16});
  std::string source, received;
  switch (r.random.below(4)) {
    case 0:
      source = r.compute("xor.b32", {lane, distance});
      received = r.compute("shfl.sync.bfly.b32", {r.hash, distance, 31, scope.mask});
      break;
    case 1:
      source = r.compute("add.u32", {lane, distance});
      received = r.compute("shfl.sync.down.b32", {r.hash, distance, 31, scope.mask});
      break;
    case 2:
      source = r.compute("sub.u32", {lane, distance});
      received = r.compute("shfl.sync.up.b32", {r.hash, distance, 0, scope.mask});
      break;
    default:
      source = r.compute("bfind.u32", {living});
      received = r.compute("shfl.sync.idx.b32", {r.hash, source, 31, scope.mask});
  }
  stir(r, r.compute("selp.b32", {received, living, has_lane(r, living, source)}));
}

void vote(Routine& r, const Scope& scope) {
  if (scope.mask != "-1" || r.random.percent(50))
    return stir(r, ballot(r, condition(r, scope.alone()), scope.mask));
  const std::string mode = r.random.pick({"any", "all", "uni"});
  const std::string rare = condition(r, scope.alone(), 32);
  const std::string outcome =
      r.compute("vote.sync." + mode + ".pred", {mode == "all" ? negated(rare) : rare, -1});
  stir(r, r.compute("selp.u32", {5, 11, outcome}));
}

Scope lanes_in(const Scope& scope, const std::string& mask) {
  Scope lanes = scope;
  lanes.team = Team::Lanes;
  lanes.mask = mask;
  lanes.escapes.clear();
  lanes.uniform.push_back(mask);
  return lanes;
}

}  // namespace

void collective(Routine& r, const Scope& scope) {
  switch (r.random.below(6)) {
    case 0:
    case 1:
      return vote(r, scope);
    case 2: {
      const char* opcode = r.random.pick({"redux.sync.add.u32", "redux.sync.max.s32", "redux.sync.xor.b32"});
      return stir(r, r.compute(opcode, {r.hash, scope.mask}));
    }
    case 3: {
      const std::string peers =
          r.compute("match.any.sync.b32", {r.compute("shr.u32", {r.hash, 30}), scope.mask});
      return stir(r, r.compute("and.b32", {peers, scope.mask}));
    }
    default:
      return shuffle(r, scope);
  }
}

void lane_exchange(Routine& r, const Scope& scope) {
  const std::string living = living_lanes(r, scope);
  const std::string neighbour = r.compute("xor.b32", {r.thread, r.random.pick({1, 1, 3, 8})});
  const std::string present = has_lane(r, living, r.compute("and.b32", {neighbour, 31}));
  const std::string other = r.compute("selp.b32", {neighbour, r.thread, present});
  r.emit("st.shared.u32", {at(tile_word(r, Tile::Lanes, r.thread)), r.hash});
  r.emit("bar.warp.sync", {scope.mask});
  stir(r, r.compute("ld.shared.u32", {at(tile_word(r, Tile::Lanes, other))}));
  r.emit("bar.warp.sync", {scope.mask});
}

void split_lanes(Routine& r, const Scope& scope) {
  const std::string guard = condition(r, scope.alone(), r.random.between(2, 4));
  const std::string chosen = ballot(r, guard, scope.mask);
  if (r.random.percent(20)) return r.emit_if(guard, "redux.sync.add.u32", {r.hash, r.hash, chosen});
  const std::string others = r.new_name("OtherLanes");
  const std::string end = r.new_name("EndLanes");
  r.emit_if(negated(guard), "bra", {others});
  sequence(r, lanes_in(scope, chosen));
  r.emit("bra.uni", {end});
  r.place(others);
  statement(r, lanes_in(scope, r.compute("xor.b32", {chosen, scope.mask})));
  r.place(end);
}

// Lanes drop out one by one, and those that stay go on meeting under a smaller mask.
void thinning_loop(Routine& r, const Scope& scope) {
  const std::string trips = number(r, scope.alone(), 5);
  const std::string mask = r.compute("mov.b32", {scope.mask});
  const std::string head = r.new_name("Thinning");
  const std::string end = r.new_name("EndThinning");
  r.place(head);
  const std::string stays = r.test("ne.u32", {trips, 0});
  r.emit("mov.b32", {mask, ballot(r, stays, mask)});
  r.emit_if(negated(stays), "bra", {end});
  sequence(r, lanes_in(scope, mask).share(4));
  r.emit("sub.u32", {trips, trips, 1});
  r.emit("bra.uni", {head});
  r.place(end);
}

}  // namespace longhaul::differential
