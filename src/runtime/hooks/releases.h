// What the hooks that release a resource, or that need memory, have in common.
#pragma once

#include <functional>

#include "runtime/hooks/hooks.h"

namespace longhaul::runtime::hooks {

// Defers `release` if there is unfinished work and `is_valid` returns true, and otherwise makes it now.
// `release` must capture only by value.
CUresult release_later(Runtime& runtime, const Resource& resource, const std::function<CUresult()>& release,
                       const std::function<bool()>& is_valid);

// Makes a call that natively waits for the device.
CUresult after_all_jobs(Runtime& runtime, const OriginalCall& original);

// Frees the device memory that the program would natively have to itself. Returns whether there was any.
bool give_memory_back(Runtime& runtime);
// Makes the call, and makes it again if it ran out of memory and give_memory_back() found some.
CUresult with_memory(Runtime& runtime, const OriginalCall& call);

// These two do as the two above, but outside with_runtime(). A call that succeeds needs no runtime.
bool has_made_room();
template <class Call>
CUresult with_room(const Call& call) {
  const CUresult result = call();
  return result == CUDA_ERROR_OUT_OF_MEMORY && has_made_room() ? call() : result;
}

}  // namespace longhaul::runtime::hooks
