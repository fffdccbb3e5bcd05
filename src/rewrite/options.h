// Options holds everything besides the PTX that decides what a rewrite gives.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

struct Options {
  // This gives every loop a safepoint and cuts strips to a few trips, so that tiny inputs take every path.
  bool stress = false;
  // This lets one launched block run several of the program's blocks. See wants_batch() in slice_plan.h.
  bool batch = false;
  // This fits the companion to one block shape, or to a grid of many waves. See tailoring() in slice_plan.h.
  Tailoring tailoring;
  // This is false if the original was assembled with `--fmad false`.
  bool fuse_multiply_add = true;
  // This lets a product be rounded on its own where its fusion cannot be learned or reproduced (fusion.h).
  bool may_change_rounding = false;
  // This is true for a device before Volta, whose barriers and collectives do not wait for the rest of the
  // warp.
  bool lockstep = false;
  // A thread may use this many registers, or any number if it is 0. See register_cap() in slice_plan.h.
  std::uint32_t max_registers = 0;
  // This is the context's limit on the stack size. It matters only if Manifest::recursive is set.
  std::uint32_t stack_bytes = 1024;
  // This is true if the original was compiled for linking, as with -rdc.
  bool relocatable = false;
  // This binds literals as other variables are bound (bind.h), so that no thread holds an address in the
  // companion.
  bool bind_literals = false;
  // This turns PTX into machine code for the device, and returns nothing if it fails. It is called only when
  // a product's rounding is in doubt (fusion.h), and must be set for a kernel that is to run on a GPU.
  std::function<std::optional<std::string>(const std::string& ptx)> assemble;
};

// Returns a cache key that changes with every option and with the rewriter's sources. Of `assemble` it covers
// only whether it is set, so the caller must add which compiler that is.
std::string fingerprint(const Options& options);

}  // namespace longhaul::rewrite
