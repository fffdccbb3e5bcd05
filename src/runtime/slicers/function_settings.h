// Gives a function that longhaul has loaded the attributes that the program set on the original kernel.
#pragma once

#include <cstdint>

#include "runtime/kernels/original_kernel.h"

namespace longhaul::runtime {

// It remembers what it has set, so that a repeated launch needs no driver call. The context must be current.
class FunctionSettings {
 public:
  FunctionSettings() = default;
  // The function must still have its default attributes, and this limit on dynamic shared memory.
  FunctionSettings(const driver::Driver& api, CUfunction function, int max_dynamic_shared_bytes)
      : api_(&api), function_(function), max_dynamic_shared_bytes_(max_dynamic_shared_bytes) {}

  // Raises the limit if need be. It is never lowered, since a job that needs more may still be running.
  slicing::OrRefusal<void> allow_shared(std::uint32_t dynamic_shared_bytes);
  Result<void> apply(const CacheHints& hints);

 private:
  Result<void> set(CUfunction_attribute attribute, int& current, int wanted);

  const driver::Driver* api_ = nullptr;
  CUfunction function_ = nullptr;
  int max_dynamic_shared_bytes_ = 0;
  CacheHints hints_;
};

}  // namespace longhaul::runtime
