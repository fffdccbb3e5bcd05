// This analysis finds the holds (meetings.h) that could not change what any lane computes. A hold costs time
// whenever lanes pass it, and makes the kernel slower to compile.
#pragma once

#include <vector>

#include "rewrite/convergence/meeting_points.h"

namespace longhaul::rewrite {

// Clears Meeting::needs_hold for those holds. The masks must have been chosen.
void drop_needless_holds(const SlicedKernel& kernel, const WarpFlow& flow, std::vector<Meeting>& meetings);

}  // namespace longhaul::rewrite
