// These two passes make the edited kernel ready to print.
//
// cap_registers keeps the companion at the original's occupancy, unless the kernel has a cap of its own:
//
//   .entry k(...)    ->    .entry k(...) .maxnreg 64
//
// lay_out_blocks puts the blocks of every function into their final order (block_order.h), and drops each
// jump to the next block:
//
//   A: bra C;  B: ret;  C: x += 1; bra B;    ->    A: C: x += 1;  B: ret;
#pragma once

#include <cstdint>

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// A cap of 0 means none.
void cap_registers(SlicedKernel& kernel, std::uint32_t cap);

void lay_out_blocks(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
