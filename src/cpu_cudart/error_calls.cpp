#include <utility>

#include "cpu_cudart/driver_link.h"

namespace longhaul::cpu_cudart {
namespace {

constexpr const char* kUnrecognized = "unrecognized error code";

// The driver words the rest.
const char* own_description(cudaError_t status) {
  switch (status) {
    case cudaErrorInvalidConfiguration:
      return "invalid configuration argument";
    case cudaErrorInvalidPitchValue:
      return "invalid pitch argument";
    case cudaErrorInvalidSymbol:
      return "invalid device symbol";
    case cudaErrorInvalidChannelDescriptor:
      return "invalid channel descriptor";
    case cudaErrorInvalidMemcpyDirection:
      return "invalid copy direction for memcpy";
    case cudaErrorInvalidFilterSetting:
      return "linear filtering not supported for non-float type";
    case cudaErrorInvalidNormSetting:
      return "read as normalized float not supported for data type";
    case cudaErrorInsufficientDriver:
      return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorCallRequiresNewerDriver:
      return "API call is not supported in the installed CUDA driver";
    case cudaErrorMissingConfiguration:
      return "__global__ function call is not configured";
    case cudaErrorInvalidDeviceFunction:
      return "invalid device function";
    default:
      return nullptr;
  }
}

}  // namespace

LONGHAUL_EXPORTED cudaError_t cudaGetLastError() {
  return std::exchange(this_thread().last_error, cudaSuccess);
}

LONGHAUL_EXPORTED cudaError_t cudaPeekAtLastError() { return this_thread().last_error; }

LONGHAUL_EXPORTED const char* cudaGetErrorName(cudaError_t status) {
#define LONGHAUL_NAME(name) \
  case name:                \
    return #name;
  switch (status) {
    LONGHAUL_RUNTIME_ERRORS(LONGHAUL_NAME)
    default:
      return kUnrecognized;
  }
#undef LONGHAUL_NAME
}

LONGHAUL_EXPORTED const char* cudaGetErrorString(cudaError_t status) {
  const char* text = own_description(status);
  try {
    if (text == nullptr) (void)DRIVER_CALL(cuGetErrorString, static_cast<CUresult>(status), &text);
  } catch (...) {
    text = nullptr;
  }
  return text != nullptr ? text : cpu_cudart::cudaGetErrorName(status);
}

}  // namespace longhaul::cpu_cudart
