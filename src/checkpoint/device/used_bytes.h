// Finds the bytes of a kernel's arguments that can affect what it does. The others may hold anything, such as
// whatever was on the host's stack, and must not enter the digest.
//
// This is narrower than Footprint::read_bytes in two ways. A part of a load whose register is never used does
// not count. Nor does the whole of a parameter whose address is taken, if only loads use that address.
#pragma once

#include <vector>

#include "ptx/ir.h"

namespace longhaul::checkpoint {

std::vector<bool> used_argument_bytes(const ptx::Function& kernel);

}  // namespace longhaul::checkpoint
