// The rewriter turns one kernel into a *companion*, which is a module with a form of that kernel that can
// suspend and resume. rewrite.cpp lists the passes, and docs/slicing.md explains the design.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/ir.h"
#include "rewrite/cost/formula.h"
#include "rewrite/ir/contract.h"
#include "rewrite/ir/pass_output.h"
#include "rewrite/options.h"

namespace longhaul::rewrite {

struct RewrittenKernel {
  ptx::Module module;  // The companion holds the kernel and all that it uses.
  Manifest manifest;
};

// `kernel` must name a kernel that `original` defines. Until a pass refuses the kernel, `after_pass` is
// called after each pass, even one that had nothing to do.
OrRefusal<RewrittenKernel> rewrite_kernel(const ptx::Module& original, std::string_view kernel,
                                          const Options& options = {}, const PassHook& after_pass = {});

// Returns the names of the passes, in the order in which they run.
std::vector<std::string> pass_names();

// Returns true if the kernel has no unbounded loop, so that a launch is short whenever its grid is small. It
// also works on kernels that cannot be sliced.
bool has_bounded_threads(const ptx::Module& module, std::string_view kernel);

// Returns the bound on the work of the kernel's threads (cost/formula.h). Returns nothing for a kernel that
// uses a feature which longhaul does not support, and for a debug build, whose code is many times slower.
std::optional<CostFormula> cost_formula(const ptx::Module& module, std::string_view kernel);

}  // namespace longhaul::rewrite
