// Finds the checkpoint that belongs to a range. One that was saved for another functor is never used or
// changed.
#pragma once

#include <memory>

#include "ranges/caller.h"
#include "ranges/saver.h"

namespace longhaul::ranges {

// Enters the work that was saved into the ledger of `crew`, which has no workers yet, and returns a saver for
// the slot that had it. If there is no such work, the saver has an empty slot.
Outcome<std::unique_ptr<Saver>> resume(const Request& request, Crew& crew, Caller& caller);

}  // namespace longhaul::ranges
