// Says what a kernel's machine code shows about how long its blocks can take.
#pragma once

#include <optional>

#include "base/duration.h"
#include "machine_code/kernel_code.h"

namespace longhaul::machine_code {

// Returns how long one wave of the kernel can take on a slow GPU. Returns nothing if the kernel has a loop,
// or a branch or a call that cannot be followed.
std::optional<Duration> longest_wave(const KernelCode& kernel);

// Returns whether the kernel has an instruction through which it could see another block's or the host's
// writes while it runs. Only such a kernel can wait for them.
bool can_poll(const KernelCode& kernel);

}  // namespace longhaul::machine_code
