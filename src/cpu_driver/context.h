#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "cpu_driver/hardware_queues.h"
#include "cpu_driver/task.h"

namespace longhaul::cpu_driver {

struct Stream;

struct Context {
  // Names the context as its streams, events, modules and memory know it. A reset gives it a new one.
  std::uint64_t id = 0;
  bool active = false;
  CUdevice device = 0;
  unsigned flags = 0;
  CUfunc_cache cache_config = CU_FUNC_CACHE_PREFER_NONE;
  std::map<CUlimit, std::size_t> limits;
  std::shared_ptr<FaultDomain> domain;

  std::shared_ptr<Stream> legacy_stream;
  std::map<std::uint64_t, std::shared_ptr<Stream>> thread_streams;  // By ThreadState::id.
  // By stream id, the last task of each blocking stream that the legacy stream has not yet been put behind.
  std::map<std::uint64_t, TaskPtr> blocking_work;
  HardwareQueues queues;

  // Throws if the context was destroyed, or has had a fault.
  void check() const;
};

// Returns the handle of this thread's context, or null.
CUcontext top_context();
// This thread's context, even if a fault has ended it.
std::shared_ptr<Context> current_context();
// This thread's context, checked.
std::shared_ptr<Context> usable_context();

// Waits for all of its work, and then checks it.
void synchronize(Context& context);

}  // namespace longhaul::cpu_driver
