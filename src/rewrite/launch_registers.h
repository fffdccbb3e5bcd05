// Makes the program see its own launch, not the slice.
#pragma once

#include "rewrite/manifest.h"
#include "rewrite/sliced_kernel.h"

namespace longhaul::rewrite {

bool converts_parameter_address(const Instruction& instruction);

// Replaces %ctaid, %nctaid, %dynamic_smem_size, the grid workspace in %envreg1 and %envreg2, %clock, and
// generic addresses of kernel parameters. Notes in the manifest what the job must then provide.
void virtualise_launch(SlicedKernel& kernel, Manifest& manifest);

}  // namespace longhaul::rewrite
