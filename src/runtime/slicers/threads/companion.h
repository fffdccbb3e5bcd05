// A rewritten kernel, loaded into a context beside its original.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/kernels/original_kernel.h"
#include "runtime/slicers/threads/bindings.h"

namespace longhaul::runtime {

// The blocks that one multiprocessor holds.
struct Occupancy {
  std::uint32_t blocks = 0;
  std::uint32_t one_warp_blocks = 0;  // With the same shared memory. See JobShape::lingering_blocks.
};

// The context must be current for every call that changes it, and only one thread may make them at a time.
class Companion {
 public:
  // With `keeps_ptx`, the companion keeps its text for checkpoints.
  static slicing::OrRefusal<std::shared_ptr<Companion>> load(Context& context, const Module& original,
                                                             ModulePtx& ptx, RewrittenPtx rewritten,
                                                             bool keeps_ptx);
  Companion(const driver::Driver& api, OwnedModule module, slicing::Manifest manifest)
      : api_(api), module_(std::move(module)), manifest_(std::move(manifest)) {}
  Companion(const Companion&) = delete;
  Companion& operator=(const Companion&) = delete;
  // Unloading waits for running kernels, and the context may be gone, so only unload() unloads the module.
  ~Companion() { module_.disown(); }

  CUfunction function() const { return function_; }
  const slicing::Manifest& manifest() const { return manifest_; }
  const std::string& ptx() const { return ptx_; }
  const std::vector<ConstantCopy>& constants() const { return constants_; }

  // Readies it for blocks of this size, and returns how many a multiprocessor may hold. The driver is free to
  // ignore hints, so the count does too.
  slicing::OrRefusal<Occupancy> fit(std::uint32_t threads, std::uint32_t dynamic_shared_bytes,
                                    const CacheHints& hints);

  // No job may be using it.
  void unload();

 private:
  Result<void> read_attributes();
  Result<void> apply(const CacheHints& hints);

  const driver::Driver& api_;
  OwnedModule module_;
  slicing::Manifest manifest_;
  std::string ptx_;
  CUfunction function_ = nullptr;
  std::vector<ConstantCopy> constants_;

  int max_threads_ = 0;
  int max_dynamic_shared_bytes_ = 0;
  CacheHints hints_;
};

}  // namespace longhaul::runtime
