// A rewritten kernel, loaded into a context beside its original.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/slicers/threads/bindings.h"

namespace longhaul::runtime {

// What the program has asked of the original about shared memory and the L1 cache.
struct CacheHints {
  int carveout = CU_SHAREDMEM_CARVEOUT_DEFAULT;
  CUfunc_cache config = CU_FUNC_CACHE_PREFER_NONE;

  bool operator==(const CacheHints&) const = default;
};

// The blocks that one multiprocessor holds.
struct Occupancy {
  std::uint32_t blocks = 0;
  std::uint32_t one_warp_blocks = 0;  // With the same shared memory. See JobShape::lingering_blocks.
};

// The context must be current for every call that changes it, and only one thread may make them at a time.
class Companion {
 public:
  static slicing::OrRefusal<std::shared_ptr<Companion>> load(Context& context, const Module& original,
                                                             ModulePtx& ptx, RewrittenPtx rewritten);
  Companion(const driver::Driver& api, CUmodule module, slicing::Manifest manifest)
      : api_(api), module_(module), manifest_(std::move(manifest)) {}

  CUfunction function() const { return function_; }
  const slicing::Manifest& manifest() const { return manifest_; }
  const std::string& ptx() const { return ptx_; }  // Kept only for a tap.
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
  CUmodule module_;
  slicing::Manifest manifest_;
  std::string ptx_;
  CUfunction function_ = nullptr;
  std::vector<ConstantCopy> constants_;

  int max_threads_ = 0;
  int max_dynamic_shared_bytes_ = 0;
  CacheHints hints_;
};

}  // namespace longhaul::runtime
