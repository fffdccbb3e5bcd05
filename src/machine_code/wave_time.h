// Bounds the time of a kernel that has no loop, by adding up its instructions.
#pragma once

#include <optional>

#include "base/duration.h"
#include "machine_code/kernel_code.h"

namespace longhaul::machine_code {

// Returns how long one wave of the kernel can take on a slow GPU. Returns nothing if the kernel has a loop,
// or a branch or a call that cannot be followed.
std::optional<Duration> longest_wave(const KernelCode& kernel);

}  // namespace longhaul::machine_code
