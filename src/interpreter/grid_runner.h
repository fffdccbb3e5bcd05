#pragma once

#include <cstdint>

#include "interpreter/state.h"

namespace longhaul::interpreter {

// Runs every block, at most `resident_blocks` at a time, on the calling thread and up to `workers - 1` more.
LaunchResult run_grid(const Grid& grid, std::uint32_t resident_blocks, std::uint32_t workers);

}  // namespace longhaul::interpreter
