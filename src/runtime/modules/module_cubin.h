// Holds the cubin of a module that a device runs, and runs the editor of machine_code/ on its kernels.
// Results and refusals are cached on disk, so that a later run need not decompress the cubin.
#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "base/hash.h"
#include "image/entry.h"
#include "machine_code/gated_kernel.h"
#include "store/cache.h"

namespace longhaul::runtime {

// Any thread may use it.
class ModuleCubin {
 public:
  // The bytes that `entry` points to must outlive this object.
  ModuleCubin(image::Entry entry, store::Cache cache) : entry_(std::move(entry)), cache_(std::move(cache)) {}

  slicing::OrRefusal<machine_code::KernelFacts> describe(const std::string& kernel);
  // Does as machine_code::make_copy(). `compiler` names the assembler, for the cache's key.
  slicing::OrRefusal<std::string> copy(const std::string& kernel, slicing::CopyForm form,
                                       const machine_code::Assembler& assemble, std::string_view compiler);

 private:
  ContentHash key_of(const std::string& kernel, std::string_view variant);
  slicing::OrRefusal<std::string> bytes() const;
  void store(const ContentHash& key, std::string_view value) const;

  image::Entry entry_;
  store::Cache cache_;
  std::once_flag digesting_;
  std::string digest_;
};

}  // namespace longhaul::runtime
