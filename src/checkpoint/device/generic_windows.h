// Keeps generic pointers to local and shared memory valid across a restart.
//
// Such a pointer lies in a *window* of the address space that the driver places, and suspended threads may
// hold one anywhere. NVIDIA's driver cuts both windows from one reservation that cuInit makes, so longhaul
// gives that reservation a fixed address. A small kernel then checks that the windows lie in it.
#pragma once

#include <cstdint>
#include <vector>

#include "driver/driver.h"

namespace longhaul::checkpoint {

// Asks for the reservation to be made at the fixed address. Call this before cuInit.
void pin_windows();

// Returns the generic addresses of a local and of a shared variable in the current context, which must be
// idle.
Result<std::vector<std::uint64_t>> probe_windows(const driver::Driver& api);

bool are_pinned(const std::vector<std::uint64_t>& windows);

}  // namespace longhaul::checkpoint
