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
#include "runtime/device/workspace.h"

namespace longhaul::runtime {

struct DeviceLimits {
  std::uint32_t multiprocessors = 0;
  std::uint32_t threads_per_multiprocessor = 0;
  std::uint32_t registers_per_multiprocessor = 0;
  std::array<std::uint32_t, 3> grid{};
  std::array<std::uint32_t, 3> block{};
};

// The error that a kernel's fault has left in the context, or success.
CUresult fault_in(const driver::Driver& api, CUcontext context);

// One of the program's contexts, from its first launch until it is destroyed or reset.
struct Context {
  Context(const driver::Driver& driver, CUcontext context)
      : api(driver), handle(context), workspaces(driver) {}

  static Result<std::shared_ptr<Context>> inspect(const driver::Driver& api, CUcontext handle,
                                                  const run_folder::Settings& settings);

  // Loading may wait for other kernels, which a memset must not, so this comes with the first companion.
  void load_fill_kernel();

  // After a kernel's fault every call fails, which is no reason to call the next kernel unsliceable.
  bool has_faulted() const { return fault_in(api, handle) != CUDA_SUCCESS; }

  const driver::Driver& api;
  CUcontext handle;
  DeviceLimits limits;
  image::Device target;
  // Names the compiler that makes its machine code. Empty on the CPU device, which has none.
  std::string compiler;
  WorkspacePool workspaces;
  bool batches = false;                           // See batching.h.
  std::atomic<CUfunction> fill_kernel = nullptr;  // See slicing/chained_fill.h.
  std::once_flag fill_kernel_load;
  // As the program set it. The driver also raises its limit to fit a companion, which must not feed back.
  std::atomic<std::uint32_t> stack_bytes = 0;
};

}  // namespace longhaul::runtime
