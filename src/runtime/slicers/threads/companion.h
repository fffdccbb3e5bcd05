// A *companion* is the module that holds a rewritten kernel. It is loaded into a context beside the original.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/kernels/original_kernel.h"
#include "runtime/slicers/function_settings.h"
#include "runtime/slicers/threads/bindings.h"

namespace longhaul::runtime {

// Says how many blocks one multiprocessor can hold at once.
struct Occupancy {
  std::uint32_t blocks = 0;
  // This counts blocks that have only one warp, but the same shared memory. See JobShape::lingering_blocks.
  std::uint32_t one_warp_blocks = 0;
};

// The context must be current for every call that changes a companion, and only one thread at a time may make
// such calls.
class Companion {
 public:
  // Compiles and loads the rewritten kernel. With `keeps_ptx`, the text is kept for checkpoints.
  static slicing::OrRefusal<std::shared_ptr<Companion>> load(const driver::Driver& api, const ModulePtx& ptx,
                                                             const RewrittenPtx& rewritten, bool keeps_ptx);
  Companion(const driver::Driver& api, OwnedModule module, slicing::Manifest manifest)
      : api_(api), module_(std::move(module)), manifest_(std::move(manifest)) {}
  Companion(const Companion&) = delete;
  Companion& operator=(const Companion&) = delete;
  // Unloading waits for running kernels, and the context may be gone, so only unload() unloads the module.
  ~Companion() { module_.disown(); }

  // Binds the companion to the original's variables, and does all else that may wait for other kernels. It
  // must succeed before the companion is used, and may be called again after a failure.
  slicing::OrRefusal<void> bind(Context& context, const Module& original, ModulePtx& ptx);

  std::size_t local_bytes() const { return static_cast<std::size_t>(local_bytes_); }
  CUfunction function() const { return function_; }
  const slicing::Manifest& manifest() const { return manifest_; }
  const std::string& ptx() const { return ptx_; }
  const std::vector<ConstantCopy>& constants() const { return constants_; }

  // Prepares the companion for blocks of this size, and returns how many a multiprocessor can hold. The count
  // ignores `hints`, because the driver is free to ignore them too.
  slicing::OrRefusal<Occupancy> fit(std::uint32_t threads, std::uint32_t dynamic_shared_bytes,
                                    const CacheHints& hints);

  // Call this only when no job is using the companion.
  void unload();

 private:
  CUresult read_attributes();

  const driver::Driver& api_;
  OwnedModule module_;
  slicing::Manifest manifest_;
  std::string ptx_;
  CUfunction function_ = nullptr;
  std::vector<ConstantCopy> constants_;

  int local_bytes_ = 0;
  int max_threads_ = 0;
  FunctionSettings settings_;
};

}  // namespace longhaul::runtime
