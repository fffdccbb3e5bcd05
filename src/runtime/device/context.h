// What the runtime knows about one of the program's CUDA contexts, and what it keeps there.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "base/result.h"
#include "driver/driver.h"
#include "image/selection.h"
#include "run_folder/settings.h"
#include "runtime/device/stack_limit.h"
#include "runtime/device/workspace.h"

namespace longhaul::runtime {

struct DeviceLimits {
  std::uint32_t multiprocessors = 0;
  std::uint32_t threads_per_multiprocessor = 0;
  std::uint32_t registers_per_multiprocessor = 0;
  std::uint32_t clock_khz = 0;
  std::uint32_t fp64_ratio = 0;  // FP64 arithmetic is this many times slower than FP32.
  std::array<std::uint32_t, 3> grid{};
  std::array<std::uint32_t, 3> block{};
};

// Returns the sticky error that a kernel's fault has left in the context, or success if there is none.
CUresult fault_in(const driver::Driver& api, CUcontext context);

// A Context exists from the first launch in its CUDA context until that is destroyed or reset.
struct Context {
  Context(const driver::Driver& driver, CUcontext context)
      : api(driver), handle(context), workspaces(driver), stack(driver) {}

  static Result<std::shared_ptr<Context>> inspect(const driver::Driver& api, CUcontext handle,
                                                  const run_folder::Settings& settings);

  // Loads the kernel that performs memsets in a chain. Loading a module may wait for running kernels, which a
  // memset must not do. So this is called when the first companion is loaded.
  void load_fill_kernel();

  // After a kernel's fault every driver call fails. Ask this before blaming a failed call on the next kernel.
  bool has_faulted() const { return fault_in(api, handle) != CUDA_SUCCESS; }

  // Returns false only if no watchdog limits a launch. The context must be current.
  bool may_have_watchdog() const;

  const driver::Driver& api;
  CUcontext handle;
  DeviceLimits limits;
  image::Device target;
  // This names the compiler that turns PTX into machine code here. It is empty on the CPU device.
  std::string compiler;
  WorkspacePool workspaces;
  bool batches = false;                           // The driver may batch launches; see batching.h.
  std::atomic<CUfunction> fill_kernel = nullptr;  // It is null until loaded; see slicing/chained_fill.h.
  std::once_flag fill_kernel_load;
  mutable StackLimit stack;
};

}  // namespace longhaul::runtime
