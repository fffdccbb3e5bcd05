// Derives a kernel's CostFormula. One walk over each function gives every register that decides a branch a
// term. Each loop then becomes a region, which counts only if the launch's arguments let a thread reach it.
// Every block of a region counts in each pass, since the lanes of a warp may take all paths.
//
// Nothing is known about what a thread loads from memory, __constant__ variables included, or about the
// arguments of a device function. So a loop that ends on such a value has a bound only if it also has a
// counter. Recursion, a call through a pointer, `printf`, `malloc` and an irreducible loop have none.
#pragma once

#include <optional>

#include "rewrite/cost/formula.h"

namespace longhaul::rewrite {

// `extracted` must come from extract_kernel(), have passed check_supported(), and be in normal form. Returns
// nothing if the kernel is too large to analyse quickly. It leaves CostFormula::parameters to the caller.
std::optional<CostFormula> derive_cost(const ptx::Module& extracted);

}  // namespace longhaul::rewrite
