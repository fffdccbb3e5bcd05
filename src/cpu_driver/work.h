// What a stream or a graph node can be asked to do. Each kind is checked when it is made and owns all that it
// needs, so it can run later, and more than once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "driver/cuda_api.h"
#include "interpreter/module.h"

namespace longhaul::cpu_driver {

using interpreter::Address;
using interpreter::Dim3;

// Only orders other work, and notes the time.
struct Marker {};

struct KernelCall {
  std::shared_ptr<const interpreter::LoadedModule> module;
  const interpreter::Kernel* kernel = nullptr;
  CUfunction function = nullptr;
  CUkernel library_kernel = nullptr;  // Null for a module's own function.
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  std::uint32_t dynamic_shared_bytes = 0;
  std::uint32_t stack_bytes = 0;
  std::vector<std::byte> parameters;
  bool cooperative = false;
};

// Bytes in a row, rows in a layer, and layers.
using Extent = std::array<std::size_t, 3>;

// Where the bytes of an Extent lie.
struct Rows {
  Address start = 0;
  std::size_t row_pitch = 0;
  std::size_t layer_pitch = 0;
  std::shared_ptr<void> storage;  // Null for the program's own memory.
};

struct Copy {
  Rows to;
  Rows from;
  Extent extent = {};
};

struct Fill {
  Rows to;
  Extent extent = {};
  std::uint32_t value = 0;
  std::uint32_t value_bytes = 1;
};

struct HostCall {
  CUhostFn function = nullptr;
  void* data = nullptr;
};

// Unlike a HostCall, it also runs after a fault, and is told of it.
struct StreamCallback {
  CUstreamCallback function = nullptr;
  CUstream stream = nullptr;
  void* data = nullptr;
};

struct Release {
  Address allocation = 0;
};

using Work = std::variant<Marker, KernelCall, Copy, Fill, HostCall, StreamCallback, Release>;

// The makers below throw Failure where a GPU's driver refuses. They need a current context.

// `function` may be a CUkernel.
KernelCall make_kernel_call(CUfunction function, const Dim3& grid, const Dim3& block,
                            std::uint32_t dynamic_shared_bytes, void** parameters, void** extra);
void make_cooperative(KernelCall& call);
Copy make_copy(const CUDA_MEMCPY3D& copy);
Fill make_fill(const CUDA_MEMSET_NODE_PARAMS& fill);

}  // namespace longhaul::cpu_driver
