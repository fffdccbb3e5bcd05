// This pass makes the program see its own launch, and not the slice. It replaces %ctaid, %nctaid,
// %dynamic_smem_size, the grid workspace in %envreg1 and %envreg2, the cycle counters, and generic addresses
// of kernel parameters.
//
//   mov.u32 %r, %ctaid.x;     ->    mov.u32 %r, block_index[0];
//   mov.u32 %r, %nctaid.x;    ->    ld.param.u32 %n, [slice.grid[0]];  mov.u32 %r, %n;
#pragma once

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

// LaunchUses says which of the replacements that need further support the pass made.
struct LaunchUses {
  bool grid_workspace = false;  // The job must provide the workspace of `grid.sync()`.
  bool parameter_copy = false;  // The job must provide a copy of the parameters.
  bool cycles = false;          // A suspension must save the cycle count.
};

LaunchUses virtualise_launch(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
