// What a stream or a graph node can be asked to do. Each kind is checked when it is made and owns all that it
// needs, so it can run later, and more than once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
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
  std::shared_ptr<void> storage;    // Null for the program's own memory.
  std::uint64_t mirror_offset = 0;  // This is the Region's.
};

struct Copy {
  Rows to;
  Rows from;
  Extent extent = {};
  std::shared_ptr<const CUDA_MEMCPY3D> description;  // As the program gave it. Null for a plain run of bytes.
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

// Stores `value` in a word of memory, or waits until the word stands in the relation `awaited` to it.
struct WordAccess {
  Rows word;
  std::uint32_t bytes = 4;
  std::uint64_t value = 0;
  std::optional<CUstreamWaitValue_flags> awaited;
};

// These three are only ever graph nodes. A launch turns them into dependencies.
struct EventRecord {
  CUevent event = nullptr;
};
struct EventWait {
  CUevent event = nullptr;
};
struct Graph;
struct ChildGraph {
  std::shared_ptr<Graph> graph;
};

using Work = std::variant<Marker, KernelCall, Copy, Fill, HostCall, StreamCallback, Release, WordAccess,
                          EventRecord, EventWait, ChildGraph>;

// The makers below throw Failure where a GPU's driver refuses. They need a current context.

// `function` may be a CUkernel.
KernelCall make_kernel_call(CUfunction function, const Dim3& grid, const Dim3& block,
                            std::uint32_t dynamic_shared_bytes, void** parameters, void** extra);
void make_cooperative(KernelCall& call);
// Returns whether the launch is cooperative. The others that are accepted are hints, or allow an overlap that
// need not happen.
bool read_launch_attributes(std::span<const CUlaunchAttribute> attributes);
Copy make_copy(const CUDA_MEMCPY3D& copy);
Fill make_fill(const CUDA_MEMSET_NODE_PARAMS& fill);

}  // namespace longhaul::cpu_driver
