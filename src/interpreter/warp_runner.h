#pragma once

#include <cstdint>

#include "interpreter/context.h"

namespace longhaul::interpreter {

// Runs lanes of the context's warp until they have cost `budget`, or none can run, or the warp sleeps.
// Returns the cost.
std::uint32_t run_warp(Context& context, std::uint32_t budget);

}  // namespace longhaul::interpreter
