// This analysis decides what a masked wait (wait_function.h) does if its lanes will not run together.
//
// That can happen only in a kernel with an external or indirect call, and does when ptxas also runs out of
// barrier registers. All the lanes have then arrived, but they go on apart. Warp-synchronous code would give
// a wrong result, so a kernel that has any is refused if it could come near to that limit. Its wait still
// traps, as a last defence. Any other kernel goes on.
#pragma once

#include <cstdint>
#include <vector>

#include "rewrite/convergence/meeting_points.h"

namespace longhaul::rewrite {

enum class WaitFailure : std::uint8_t { Traps, GoesOn };

OrRefusal<WaitFailure> choose_wait_failure(const SlicedKernel& kernel, const WarpFlow& flow,
                                           const std::vector<Meeting>& meetings);

}  // namespace longhaul::rewrite
