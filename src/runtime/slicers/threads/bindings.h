// Ties a companion module to its original, so that the program sees one copy of every variable and one value
// of every function pointer.
#pragma once

#include <vector>

#include "runtime/device/context.h"
#include "runtime/modules/module.h"
#include "runtime/slicers/slice_runner.h"

namespace longhaul::runtime {

// Fills the binding table of `companion`. Returns the copies of __constant__ variables, from the original to
// the companion, that each job must start with. The context must be current.
slicing::OrRefusal<std::vector<ConstantCopy>> bind_companion(Context& context, const Module& original,
                                                             ModulePtx& ptx, CUmodule companion,
                                                             const slicing::Manifest& manifest);

}  // namespace longhaul::runtime
