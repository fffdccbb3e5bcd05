// A failure is *passing* if the same call may succeed later, as when memory is full. Nothing may remember
// such a failure: the next launch tries again.
#pragma once

#include <string_view>

#include "driver/driver.h"
#include "slicing/reasons.h"

namespace longhaul::runtime {

// Returns the reason to give for a driver call that failed with `result`. That is `lasting` if the result
// finds fault with the code or the request, and otherwise a passing reason.
inline const slicing::Reason& reason_for(CUresult result, const slicing::Reason& lasting) {
  switch (result) {
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_INVALID_SOURCE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    case CUDA_ERROR_JIT_COMPILATION_DISABLED:
    case CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND:
    case CUDA_ERROR_NOT_FOUND:
    case CUDA_ERROR_NOT_SUPPORTED:
      return lasting;
    case CUDA_ERROR_OUT_OF_MEMORY:
      return slicing::reasons::kNoMemory;
    default:
      return slicing::reasons::kDriverError;
  }
}

const slicing::Reason& reason_for(CUresult result, const slicing::Reason&& lasting) = delete;

inline bool is_passing(std::string_view refusal_code) {
  return refusal_code == slicing::reasons::kNoMemory.code ||
         refusal_code == slicing::reasons::kDriverError.code;
}

}  // namespace longhaul::runtime
