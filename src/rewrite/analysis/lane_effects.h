// Classifies instructions by what they let one lane of a warp learn about the others.
#pragma once

#include "rewrite/ir/builder.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

// Returns true if no other lane can tell when the instruction runs, and if its result does not depend on when
// theirs do. Arithmetic, local memory and read-only memory are private.
bool is_private(const Instruction& instruction);

// Returns true for `membar` and `fence`.
bool is_fence(const Instruction& instruction);

// Returns true for a fence, and for a load or an atomic that is sure to see other threads' writes, so that a
// loop can wait on it.
bool can_wait_on(const Instruction& instruction);

// Returns true for a barrier, and for a collective that has a mask or needs the whole warp.
bool waits_for_others(const Instruction& instruction);

// Returns true for a fence, and for a volatile or otherwise ordered load. Warp-synchronous code uses them to
// keep the compiler from moving its accesses.
bool orders_exchange(const Instruction& instruction);

// Returns true for those, and for any other load from shared memory. Through them a lane could exchange
// values with the lanes beside it, with no barrier between. Such code is kept together where that can be
// done, but it is no reason for a refusal.
bool may_exchange(const Instruction& instruction);

// Tells which instructions of one kernel go wrong when lanes that natively run them together run them apart.
class ConvergenceNeeds {
 public:
  ConvergenceNeeds() = default;
  // `extracted` holds the kernel and what it calls. For `lockstep`, see Options.
  ConvergenceNeeds(const ptx::Module& extracted, bool lockstep);

  // These are `activemask`, a `shfl` or `vote` with no mask, and a volatile load that may read more than a
  // flag. Before Volta, so are barriers and collectives, which do not wait for the rest of the warp.
  bool includes(const Instruction& instruction) const;

  bool is_lockstep() const { return lockstep_; }

 private:
  bool lockstep_ = false;
  bool only_sets_flags_ = false;  // There is no shared memory, and every volatile store writes a constant.
};

// `place` says where such an instruction stands, in code whose meeting points cannot be kept.
tl::unexpected<Refusal> refuse_warp_synchronous(std::string_view place, std::uint32_t line);

}  // namespace longhaul::rewrite
