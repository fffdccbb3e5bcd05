// Makes the program see its own launch, not the slice.
#pragma once

#include "rewrite/frame/sliced_kernel.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

// Replaces %ctaid, %nctaid, %dynamic_smem_size, the grid workspace in %envreg1 and %envreg2, %clock, and
// generic addresses of kernel parameters. Notes in the manifest what the job must then provide.
void virtualise_launch(SlicedKernel& kernel, Manifest& manifest);

}  // namespace longhaul::rewrite
