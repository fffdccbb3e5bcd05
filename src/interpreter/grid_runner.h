#pragma once

#include <cstdint>

#include "interpreter/state.h"

namespace longhaul::interpreter {

struct Residency {
  std::uint32_t whole_blocks = 1;
  std::uint32_t lingering_blocks = 1;
};

// Runs every block, on the calling thread and up to `workers - 1` more.
LaunchResult run_grid(const Grid& grid, Residency residency, std::uint32_t workers);

}  // namespace longhaul::interpreter
