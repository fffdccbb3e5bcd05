// All of the driver's state. One lock guards it: a call holds it throughout, except while waiting for work.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "cpu_driver/context.h"
#include "cpu_driver/engine.h"
#include "cpu_driver/handles.h"
#include "cpu_driver/managed_memory.h"
#include "cpu_driver/scheduler.h"
#include "cpu_driver/settings.h"
#include "cpu_driver/virtual_memory.h"

namespace longhaul::cpu_driver {

constexpr int kComputeCapability = 90;
// Until a function opts in to more.
constexpr int kDefaultSharedBytes = 48 * 1024;
constexpr std::uint64_t kTextureAlignment = 512;
constexpr std::uint64_t kTexturePitchAlignment = 32;

struct Capture;
struct Event;
struct Function;
struct Graph;
struct GraphExec;
struct GraphNode;
struct Library;
struct LibraryKernel;
struct Module;

struct Allocation {
  enum class Kind : std::uint8_t { Device, Managed, Pinned, Registered };

  Kind kind = Kind::Device;
  std::uint64_t id = 0;
  std::uint64_t context_id = 0;
  CUcontext context = nullptr;
  unsigned flags = 0;
  CUdevice device = 0;
  std::uint64_t bytes = 0;
  bool is_of_pool = false;
};

struct Gpu {
  GpuSettings settings;
  std::shared_ptr<Context> primary;
  int primary_holders = 0;
};

struct Driver {
  Driver(std::mutex& mutex, Settings chosen);

  interpreter::Device& device() { return engine.device(); }
  std::uint64_t new_id() { return ++last_id; }

  // Returns the starts of the device memory that GPUs other than `device` have allocated.
  std::vector<Address> foreign_memory(CUdevice device) const;

  const Settings settings;
  Engine engine;
  ManagedMemory managed;
  Scheduler scheduler;
  std::uint64_t last_id = 0;
  std::uint64_t counted_calls = 0;
  std::vector<Gpu> gpus;  // A CUdevice is an index into these.

  Handles<CUcontext, Context, CUDA_ERROR_INVALID_CONTEXT> contexts;
  Handles<CUstream, Stream> streams;
  Handles<CUevent, Event> events;
  Handles<CUmodule, Module> modules;
  Handles<CUfunction, Function> functions;
  Handles<CUlibrary, Library> libraries;
  Handles<CUkernel, LibraryKernel> kernels;
  Handles<CUgraph, Graph, CUDA_ERROR_INVALID_VALUE> graphs;
  Handles<CUgraphNode, GraphNode, CUDA_ERROR_INVALID_VALUE> nodes;
  Handles<CUgraphExec, GraphExec, CUDA_ERROR_INVALID_VALUE> executables;
  std::map<Address, Allocation> allocations;
  VirtualMemory virtual_memory;
  std::map<CUtexObject, std::uint64_t> texture_contexts;
  std::vector<std::shared_ptr<Capture>> captures;
};

bool is_initialized();
// Throws unless cuInit has succeeded.
Driver& the_driver();
// Throws if there is no such device.
Gpu& gpu_at(CUdevice device);

// It has no destructor, because programs call the driver from exit handlers, after those of a thread have
// run.
struct ThreadState {
  std::uint64_t id = 0;
  std::array<CUcontext, 256> context_stack = {};
  std::size_t context_depth = 0;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool per_thread_call = false;  // The call in progress is a _ptds or _ptsz variant.
};
ThreadState& this_thread();

// Holds the lock for the length of a call. Throws where no call is allowed.
class CallScope {
 public:
  explicit CallScope(bool per_thread);

 private:
  std::unique_lock<std::mutex> lock_;
};

}  // namespace longhaul::cpu_driver
