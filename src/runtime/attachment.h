// How a layer above the runtime, such as checkpoints or `longhaul check`, takes part in the program's calls.
#pragma once

#include <functional>

#include "driver/driver.h"
#include "runtime/kernels/checkpoint_hooks.h"
#include "runtime/kernels/launch.h"

namespace longhaul::runtime {

// Sees every call that the program makes to the driver.
class CallInterceptor {
 public:
  virtual ~CallInterceptor() = default;

  // Returns what the program gets in place of `hook`, which is the runtime's hook or the driver's own
  // pointer. wrapper.h helps to write it.
  virtual void* wrap(const driver::EntryPoint& entry, void* hook) = 0;
  // The program is making a call that this build does not know.
  virtual void on_unknown_call() = 0;
  // This is called in place of a kernel's launch through a hook. `proceed` makes the launch.
  virtual CUresult launch(const Launch& launch, const std::function<CUresult()>& proceed) = 0;
};

// Either may be null. They are never destroyed.
struct Attachment {
  CallInterceptor* calls = nullptr;
  CheckpointHooks* checkpoints = nullptr;
};

}  // namespace longhaul::runtime
