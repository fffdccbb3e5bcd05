// A generic pointer to local or shared memory lies in a window that the driver places, and suspended threads
// may hold such pointers anywhere. NVIDIA's driver cuts both windows from one reservation that cuInit makes,
// so that is given a fixed address. A kernel then checks that it worked.
#pragma once

#include <cstdint>
#include <vector>

#include "driver/driver.h"

namespace longhaul::checkpoint {

// Before cuInit.
void pin_windows();

// The generic addresses of a local and of a shared variable in the current context, which must be idle.
Result<std::vector<std::uint64_t>> probe_windows(const driver::Driver& api);

bool are_pinned(const std::vector<std::uint64_t>& windows);

}  // namespace longhaul::checkpoint
