// These functions fill in the parts of the manifest that are read from the code. They change no code.
#pragma once

#include "ptx/ir.h"
#include "rewrite/ir/contract.h"
#include "rewrite/resume/resume.h"
#include "rewrite/safepoints/origins.h"

namespace longhaul::rewrite {

// Starts a manifest with the kernel's name, its parameters and Manifest::may_contend.
Manifest describe_original(const ptx::Module& extracted);

// Adds the safepoints, and the sizes of the saved state.
void describe_state(const SlicedKernel& kernel, const Saves& saves, const Origins& origins,
                    Manifest& manifest);

}  // namespace longhaul::rewrite
