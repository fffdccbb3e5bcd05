#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/ir.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

// This is the first architecture that schedules the lanes of a warp independently.
constexpr std::uint32_t kVolta = 70;

struct Options {
  // Gives every loop a safepoint and cuts strips to a few trips, so that tiny inputs take every path.
  bool stress = false;
  // Lets one launched block run several of the program's blocks in turn. See wants_batch() in slice_plan.h.
  bool batch = false;
  // For launches with blocks of this shape alone, and for grids of many waves. See tailoring() in
  // slice_plan.h.
  Tailoring tailoring;
  // False when the original was assembled with `--fmad false`.
  bool fuse_multiply_add = true;
  // True for a device before Volta, whose barriers and collectives do not wait for the rest of the warp.
  bool lockstep = false;
  // Registers a thread may use, or 0 for no cap. See register_cap() in slice_plan.h.
  std::uint32_t max_registers = 0;
  // The context's stack size limit. Matters only if Manifest::recursive.
  std::uint32_t stack_bytes = 1024;
  // True when the original was compiled for linking, as with -rdc.
  bool relocatable = false;
  // Binds literals as other variables are, so that no thread holds an address in the companion.
  bool bind_literals = false;
  // Turns PTX into machine code for the device, or gives nothing if it fails. It is called only when a
  // product's rounding is in doubt (fusion.h), and must be set for a kernel that is to run on a GPU.
  std::function<std::optional<std::string>(const std::string& ptx)> assemble;
};

struct RewrittenKernel {
  ptx::Module module;  // The companion: this kernel and what it reaches.
  Manifest manifest;
};

// `kernel` must name a kernel that `module` defines.
OrRefusal<RewrittenKernel> rewrite_kernel(const ptx::Module& module, std::string_view kernel,
                                          const Options& options = {});

struct RewrittenModule {
  struct Kernel {
    std::string name;
    OrRefusal<Manifest> manifest;
  };

  ptx::Module module;
  std::vector<Kernel> kernels;
};

// The whole module with its own variables, and each kernel that can be sliced replaced by its rewritten form.
RewrittenModule rewrite_module(const ptx::Module& module, const Options& options = {});

// True if the kernel has no unbounded loop, so that a launch is short whenever its grid is small.
// Works on kernels that cannot be sliced too.
bool has_bounded_threads(const ptx::Module& module, std::string_view kernel);

// Changes with the rewriter's sources and with the options. For cache keys.
std::string fingerprint(const Options& options);

}  // namespace longhaul::rewrite
