#pragma once

#include <string_view>

#include "driver/cuda_api.h"

namespace longhaul::cpu_driver {

// Ends the driver call in progress. The exported entry point catches it and returns the status.
struct Failure {
  CUresult status;
};

inline void require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Failure{otherwise};
}

// Writes a result through a pointer that the caller must supply.
template <class T, class Value>
CUresult answer(T* result, const Value& value) {
  require(result != nullptr);
  *result = static_cast<T>(value);
  return CUDA_SUCCESS;
}

template <class T, class Value>
void answer_if_asked(T* result, const Value& value) {
  if (result != nullptr) *result = static_cast<T>(value);
}

// For what a GPU can do and this device cannot: says so on stderr, and fails with CUDA_ERROR_NOT_SUPPORTED.
[[noreturn]] void unsupported(std::string_view what);

}  // namespace longhaul::cpu_driver
