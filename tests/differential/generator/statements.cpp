#include "differential/generator/statements.h"

#include <algorithm>

namespace longhaul::differential {
namespace {

constexpr unsigned kDeepestNesting = 6;

// What a kind of statement needs, besides a team.
enum Needs : std::uint16_t {
  kNothing = 0,
  kRoom = 1 << 0,  // It holds other statements.
  kLoops = 1 << 1,
  kTiles = 1 << 2,
  kExits = 1 << 3,
  kNoExits = 1 << 4,
  kCountedBarriers = 1 << 5,
  kEscape = 1 << 6,
  kRoaming = 1 << 7,
  kFusing = 1 << 8,
  kCycle = kRoom | kLoops,
};

struct StatementKind {
  void (*write)(Routine&, const Scope&);
  Team team;
  unsigned needs;
  unsigned weight;
};

constexpr StatementKind kStatementKinds[] = {
    {arithmetic, Team::Thread, kNothing, 3},
    {carry_chain, Team::Thread, kNothing, 1},
    {special_register, Team::Thread, kNothing, 2},
    {held_value, Team::Thread, kRoom, 5},
    {guarded_value, Team::Thread, kRoom, 3},
    {fusable_pair, Team::Thread, kRoom | kFusing, 20},
    {private_access, Team::Thread, kNothing, 4},
    {held_load, Team::Thread, kRoom, 2},
    {stored_pointer, Team::Thread, kRoom, 2},
    {read_only_load, Team::Thread, kNothing, 2},
    {global_atomic, Team::Thread, kNothing, 2},
    {shared_atomics, Team::Block, kRoom | kTiles | kNoExits, 4},
    {if_else, Team::Thread, kRoom, 6},
    {jump_table, Team::Thread, kRoom, 2},
    {escape, Team::Thread, kEscape, 4},
    {early_exit, Team::Thread, kExits, 4},
    {certain_loop, Team::Thread, kCycle, 3},
    {two_latch_loop, Team::Thread, kCycle, 3},
    {nearly_counted_loop, Team::Thread, kCycle, 3},
    {irreducible_loop, Team::Thread, kCycle, 4},
    {fusable_loop, Team::Thread, kCycle | kFusing, 10},
    {counted_loop, Team::Thread, kCycle, 12},
    {barrier_reduction, Team::Warps, kNothing, 6},
    {barrier_exchange, Team::Warps, kTiles, 12},
    {split_warps, Team::Block, kRoom | kCountedBarriers, 10},
    {hand_over, Team::Block, kRoom | kTiles | kCountedBarriers, 8},
    {roaming_meeting, Team::Thread, kRoaming, 14},
    {collective, Team::Lanes, kNothing, 10},
    {lane_exchange, Team::Lanes, kTiles, 4},
    {split_lanes, Team::Lanes, kRoom, 5},
    {thinning_loop, Team::Lanes, kCycle, 5},
    {direct_call, Team::Thread, kRoom, 6},
    {indirect_call, Team::Thread, kRoom, 2},
    {recursive_call, Team::Thread, kCycle, 2},
};

// A kernel that is set up for one of these always has the statements that use it.
constexpr unsigned kNeverDisabled = kExits | kRoaming | kFusing;

unsigned needs_met(const Program& program, const Scope& scope) {
  const bool has_room = scope.budget >= 2 && scope.depth < kDeepestNesting && program.statements_left > 0;
  // A counted barrier would wait for ever for a warp that has exited. Barriers 0 and 15 are the block's.
  const bool can_count =
      !program.has_exits && program.threads % 32 == 0 && program.threads >= 64 && program.next_barrier < 14;
  unsigned met = program.has_exits ? kExits : kNoExits;
  if (has_room) met |= kRoom;
  if (program.has_loops) met |= kLoops;
  if (program.has_tiles) met |= kTiles;
  if (can_count) met |= kCountedBarriers;
  if (!scope.escapes.empty()) met |= kEscape;
  if (program.meetings != Meetings::InTeams) met |= kRoaming;
  if (program.rounding == Rounding::Fusable) met |= kFusing;
  return met;
}

}  // namespace

Scope Scope::share(unsigned times) const {
  Scope part = *this;
  part.budget = std::max(1U, budget / times);
  return part;
}

Scope Scope::alone() const {
  Scope single = *this;
  if (team != Team::Thread) single.escapes.clear();
  single.team = Team::Thread;
  return single;
}

void statement(Routine& r, const Scope& scope) {
  const unsigned met = needs_met(r.program, scope);
  std::vector<const StatementKind*> choices = {kStatementKinds};
  for (const StatementKind& kind : kStatementKinds) {
    const bool enabled = (r.program.enabled_statements >> (&kind - kStatementKinds) & 1) != 0 ||
                         (kind.needs & kNeverDisabled) != 0;
    const Team widest = r.program.is_independent ? Team::Thread : scope.team;
    if (enabled && kind.team <= widest && (kind.needs & ~met) == 0) {
      choices.insert(choices.end(), kind.weight, &kind);
    }
  }
  --r.program.statements_left;
  Scope inner = scope;
  ++inner.depth;
  r.random.pick(choices)->write(r, inner);
}

void sequence(Routine& r, const Scope& scope) {
  const unsigned count = r.random.between(1, r.program.statements_left > 0 ? 3 : 1);
  // Most statements hold no others and leave their share unused.
  const Scope part = scope.share(count == 1 ? 1 : count - 1);
  for (unsigned i = 0; i < count; ++i) statement(r, part);
}

}  // namespace longhaul::differential
