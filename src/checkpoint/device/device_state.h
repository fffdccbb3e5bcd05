// What the program has on the device, in the one context that checkpoints cover.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/duration.h"
#include "base/result.h"
#include "checkpoint/device/heap.h"
#include "checkpoint/device/host_memory.h"
#include "checkpoint/device/modules.h"
#include "runtime/device/context.h"

namespace longhaul::checkpoint {

// Returns a number that no other context of this process has, or zero if the context is null or destroyed.
unsigned long long id_of_context(const driver::Driver& api, CUcontext context);

struct DeviceState {
  struct EventTime {
    Duration elapsed{};
    bool skipped = false;  // The event was recorded during a replay, so the driver's time for it is wrong.
  };

  explicit DeviceState(const driver::Driver& api) : heap(api) {}

  // Adopts the current context and opens the heap on its device.
  Result<void> open(const driver::Driver& api, CUcontext current, Rules rules);
  // Forgets a pinned or managed region that is about to be freed.
  void forget_region(const void* start);
  // Forgets what was in the context. Call this once the context has been destroyed.
  void close();

  std::shared_ptr<runtime::Context> context;  // This is null before open() and after close().
  unsigned long long context_id = 0;
  std::string name;
  bool is_simulated = false;
  bool has_streams = false;  // The program has created a stream, so natively its work could overlap.
  Duration slice_length{};
  Heap heap;
  Modules modules;
  HostMemory host_memory;
  SharedMemory shared_memory;
  std::map<CUevent, EventTime> events;
  // These are the attributes that the program has set on each kernel, and that can change what a launch does.
  std::map<std::string, std::map<CUfunction_attribute, int>> kernel_attributes;
  bool has_callback_pending = false;
  // A replay restores memory at the end of a step, so nothing can be saved until this context has had one.
  bool has_steps = false;
};

}  // namespace longhaul::checkpoint
