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

  // Returns the pointer that the program gets for `entry`. Without an interceptor it would get `hook`, which
  // is the runtime's hook or the driver's own function. wrapper.h helps to implement this.
  virtual void* wrap(const driver::EntryPoint& entry, void* hook) = 0;
  // This is called before the program makes a driver call that this build of longhaul does not know.
  virtual void on_unknown_call() = 0;
  // A launch hook calls this instead of launching the kernel. Calling `proceed` makes the launch.
  virtual CUresult launch(const Launch& launch, const std::function<CUresult()>& proceed) = 0;
};

// Either pointer may be null. The objects must never be destroyed.
struct Attachment {
  CallInterceptor* calls = nullptr;
  CheckpointHooks* checkpoints = nullptr;
};

}  // namespace longhaul::runtime
