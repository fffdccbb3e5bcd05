// The kinds of statement. The table in statements.cpp says where each may stand.
#pragma once

#include "differential/generator/routine.h"

namespace longhaul::differential {

// values.cpp
void arithmetic(Routine& r, const Scope& scope);
void carry_chain(Routine& r, const Scope& scope);
void special_register(Routine& r, const Scope& scope);
void held_value(Routine& r, const Scope& scope);
void guarded_value(Routine& r, const Scope& scope);

// memory.cpp
void private_access(Routine& r, const Scope& scope);
void held_load(Routine& r, const Scope& scope);
void stored_pointer(Routine& r, const Scope& scope);
void read_only_load(Routine& r, const Scope& scope);
void global_atomic(Routine& r, const Scope& scope);
void shared_atomics(Routine& r, const Scope& scope);

// branches.cpp
void if_else(Routine& r, const Scope& scope);
void jump_table(Routine& r, const Scope& scope);
void escape(Routine& r, const Scope& scope);
void early_exit(Routine& r, const Scope& scope);

// loops.cpp
void certain_loop(Routine& r, const Scope& scope);
void two_latch_loop(Routine& r, const Scope& scope);
void nearly_counted_loop(Routine& r, const Scope& scope);
void irreducible_loop(Routine& r, const Scope& scope);

// fusable.cpp
void fusable_pair(Routine& r, const Scope& scope);
void fusable_loop(Routine& r, const Scope& scope);

// counted_loop.cpp
void counted_loop(Routine& r, const Scope& scope);
void long_counted_loop(Routine& r, const Scope& scope);

// teams.cpp
void barrier_reduction(Routine& r, const Scope& scope);
void barrier_exchange(Routine& r, const Scope& scope);
void split_warps(Routine& r, const Scope& scope);
void hand_over(Routine& r, const Scope& scope);
void roaming_meeting(Routine& r, const Scope& scope);

// collectives.cpp
void collective(Routine& r, const Scope& scope);
void lane_exchange(Routine& r, const Scope& scope);
void split_lanes(Routine& r, const Scope& scope);
void thinning_loop(Routine& r, const Scope& scope);

// calls.cpp
void direct_call(Routine& r, const Scope& scope);
void indirect_call(Routine& r, const Scope& scope);
void recursive_call(Routine& r, const Scope& scope);

}  // namespace longhaul::differential
