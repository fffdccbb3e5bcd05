// This analysis decides what a masked wait (wait_function.h) does if its lanes will not run together.
//
// That can happen only in a kernel with an external or indirect call, and does when ptxas also runs out of
// barrier registers. All the lanes have then arrived, but they go on apart. Warp-synchronous code would give
// a wrong result, so a kernel that has any must trap. Any other kernel must go on.
#pragma once

#include <cstdint>

#include "rewrite/analysis/lane_effects.h"
#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

enum class WaitFailure : std::uint8_t { Traps, GoesOn };

WaitFailure choose_wait_failure(const SlicedKernel& kernel, const ConvergenceNeeds& needs);

}  // namespace longhaul::rewrite
