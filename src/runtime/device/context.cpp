#include "runtime/device/context.h"

#include "base/log.h"
#include "cpu_driver/environment.h"
#include "platform/environment.h"
#include "runtime/device/batching.h"
#include "runtime/device/jit_options.h"
#include "slicing/chained_fill.h"

namespace longhaul::runtime {

Result<std::shared_ptr<Context>> Context::inspect(const driver::Driver& api, CUcontext handle,
                                                  const run_folder::Settings& settings) {
  const driver::ContextScope scope(api, handle);
  CUdevice device = 0;
  int driver_version = 0;
  auto known = api.check(scope.status(), "cuCtxPushCurrent");
  if (known) known = api.check(api.cuCtxGetDevice(&device), "cuCtxGetDevice");
  if (known) known = api.check(api.cuDriverGetVersion(&driver_version), "cuDriverGetVersion");
  const auto ask = [&](CUdevice_attribute attribute) {
    int value = 0;
    if (known) known = api.check(api.cuDeviceGetAttribute(&value, attribute, device), "cuDeviceGetAttribute");
    return static_cast<std::uint32_t>(value);
  };

  // A program that links longhaul may be on the CPU device without `longhaul run`.
  std::array<char, 64> name{};
  api.cuDeviceGetName(name.data(), name.size() - 1, device);
  const bool is_cpu = settings.cpu_device || std::string_view(name.data()) == cpu_driver::kDeviceName;

  auto context = std::make_shared<Context>(api, handle);
  context->limits = {
      .multiprocessors = ask(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .threads_per_multiprocessor = ask(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
      .registers_per_multiprocessor = ask(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
      .clock_khz = ask(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
      .fp64_ratio = ask(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO),
      .grid = {ask(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X), ask(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
               ask(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)},
      .block = {ask(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X), ask(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                ask(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)}};
  const std::uint32_t major = ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  context->target = {.sm = major * 10 + ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                     .ptx_version = image::newest_ptx_version(driver_version),
                     .runs_cubins = !is_cpu && platform::get_environment("CUDA_FORCE_PTX_JIT") != "1",
                     .allowed = settings.allowed};
  if (!is_cpu) context->compiler = fmt::format("driver {} sm_{}", driver_version, context->target.sm);
  context->batches = batches_launches(api, settings);
  if (!known) return tl::unexpected(known.error());
  log_debug("context {}: device {}, sm_{}, {} multiprocessors, driver {}", static_cast<void*>(handle), device,
            context->target.sm, context->limits.multiprocessors, driver_version);
  return context;
}

void Context::load_fill_kernel() {
  std::call_once(fill_kernel_load, [this] {
    auto module = jit_compile(api, slicing::ChainedFill::ptx().c_str(), {});
    if (!module) return log_debug("memsets will not join chains: {}", module.error().message);
    // The module is never unloaded. The driver frees it with the context.
    CUfunction function = nullptr;
    const auto loaded =
        api.check(api.cuModuleGetFunction(&function, module->disown(), slicing::ChainedFill::kKernel),
                  "cuModuleGetFunction");
    if (!loaded) return log_debug("memsets will not join chains: {}", loaded.error().message);
    fill_kernel = function;
  });
}

CUresult fault_in(const driver::Driver& api, CUcontext context) {
  const driver::ContextScope scope(api, context);
  OwnedStream stream;
  const CUresult made = create_nonblocking_stream(api, stream);
  if (made != CUDA_SUCCESS) return made == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_SUCCESS : made;
  const CUresult state = api.cuStreamQuery(stream.get());
  return state == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : state;
}

// A Jetson may have a watchdog that the attribute does not show, and so may WSL2.
bool Context::may_have_watchdog() const {
  CUdevice device = 0;
  const auto may_have = [&](CUdevice_attribute attribute) {
    int value = 0;
    return api.cuDeviceGetAttribute(&value, attribute, device) != CUDA_SUCCESS || value != 0;
  };
  return batches || api.cuCtxGetDevice(&device) != CUDA_SUCCESS ||
         may_have(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT) || may_have(CU_DEVICE_ATTRIBUTE_INTEGRATED);
}

}  // namespace longhaul::runtime
