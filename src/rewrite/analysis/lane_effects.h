// Classifies instructions by what they let one lane of a warp learn about the others.
#pragma once

#include "rewrite/ir/builder.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

// Returns true if no other lane can tell when the instruction runs, and its result does not depend on when
// other lanes run. Arithmetic, and accesses to local or read-only memory, are private.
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

// Returns true if orders_exchange() does, and for any load from shared memory. With such instructions the
// lanes of a warp could exchange values without a barrier. The rewriter keeps lanes together in such code
// where it can, but this alone is no reason to refuse a kernel.
bool may_exchange(const Instruction& instruction);

// ConvergenceNeeds tells which instructions of one kernel can give a different result if lanes that natively
// run them together run them apart.
class ConvergenceNeeds {
 public:
  ConvergenceNeeds() = default;
  // `extracted` holds the kernel and what it calls. `lockstep` is true for a device before Volta.
  ConvergenceNeeds(const ptx::Module& extracted, bool lockstep);

  // Returns true for `activemask`, a `shfl` or `vote` with no mask, and a volatile load that may read more
  // than a flag. Before Volta it also returns true for barriers and collectives, which do not wait for the
  // rest of the warp there.
  bool includes(const Instruction& instruction) const;

  bool is_lockstep() const { return lockstep_; }

 private:
  bool lockstep_ = false;
  // This is false if the kernel's volatile accesses only set flags, or only count.
  bool loads_exchange_ = true;
};

// Returns the refusal for a kernel that needs convergence where the rewriter cannot keep it. `place` is the
// phrase of the message that says where.
tl::unexpected<Refusal> refuse_warp_synchronous(std::string_view place, std::uint32_t line);

}  // namespace longhaul::rewrite
