// What the code that nvcc generates announces at start-up: fatbins, and the host addresses that stand for
// their kernels and variables. A fatbin is loaded when something in it is first used.
#pragma once

#include <cstddef>

#include "cpu_cudart/api.h"

namespace longhaul::cpu_cudart {

// `function` is a kernel's host address, or already a cudaKernel_t.
CUkernel kernel_of(const void* function);
// The same, in the current context.
CUfunction function_of(const void* function);

struct DeviceVariable {
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
};
DeviceVariable variable_of(const void* symbol);

// The host reaches a `__managed__` variable through a pointer, which a reset leaves stale.
void rebind_managed_variables();

}  // namespace longhaul::cpu_cudart
