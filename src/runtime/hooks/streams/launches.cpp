// The hooks of kernel launches.
#include <functional>
#include <vector>

#include "runtime/hooks/streams/ordered.h"

namespace longhaul::runtime::hooks {
namespace {

template <class Original>
CUresult submit(const Launch& launch, const Original& original) {
  return with_runtime(original, [&](Runtime& runtime) {
    const auto proceed = [&] { return runtime.launcher().launch(launch, std::cref(original)); };
    CallInterceptor* interceptor = Runtime::interceptor();
    return interceptor ? interceptor->launch(launch, std::cref(proceed)) : proceed();
  });
}

template <auto Real, bool PerThread>
CUresult launch_kernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared, CUstream stream,
                       void** arguments, void** extra) {
  const Launch launch = {function,
                         {grid_x, grid_y, grid_z},
                         {block_x, block_y, block_z},
                         shared,
                         stream,
                         PerThread,
                         false,
                         arguments,
                         extra};
  return submit(launch, [&] {
    return (api().*Real)(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream,
                         arguments, extra);
  });
}

template <auto Real, bool PerThread>
CUresult launch_cooperative(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                            CUstream stream, void** arguments) {
  const Launch launch = {
      function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared, stream, PerThread, true,
      arguments};
  return submit(launch, [&] {
    return (api().*Real)(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream,
                         arguments);
  });
}

template <auto Real, bool PerThread>
CUresult launch_configured(const CUlaunchConfig* config, CUfunction function, void** arguments,
                           void** extra) {
  const auto original = [&] { return (api().*Real)(config, function, arguments, extra); };
  if (!config || (config->numAttrs > 0 && !config->attrs)) return original();
  Launch launch = {.function = function,
                   .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                   .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                   .dynamic_shared_bytes = config->sharedMemBytes,
                   .stream = config->hStream,
                   .per_thread = PerThread,
                   .arguments = arguments,
                   .extra = extra};
  launch.take_attributes({config->attrs, config->numAttrs});
  return submit(launch, original);
}

template <auto Real, class... Rest>
CUresult launch_deprecated(CUfunction function, Rest... rest) {
  const auto original = [&] { return (api().*Real)(function, rest...); };
  return intercept(original, [&](Runtime& runtime) {
    return runtime.launcher().launch_deprecated({&function, 1}, original);
  });
}

CUresult launch_on_devices(CUDA_LAUNCH_PARAMS* launches, unsigned count, unsigned flags) {
  const auto original = [&] { return api().cuLaunchCooperativeKernelMultiDevice(launches, count, flags); };
  return intercept(original, [&](Runtime& runtime) {
    std::vector<CUfunction> functions;
    for (unsigned i = 0; launches && i < count; ++i) functions.push_back(launches[i].function);
    return runtime.launcher().launch_deprecated(functions, original);
  });
}

}  // namespace

void* find_launch_hook(std::string_view symbol) {
  static const std::array hooks = {
      LONGHAUL_BOTH_STREAMS(cuLaunchKernel, launch_kernel),
      LONGHAUL_BOTH_STREAMS(cuLaunchKernelEx, launch_configured),
      LONGHAUL_BOTH_STREAMS(cuLaunchCooperativeKernel, launch_cooperative),
      LONGHAUL_HOOK_OF(cuLaunch, launch_deprecated),
      LONGHAUL_HOOK_OF(cuLaunchGrid, launch_deprecated),
      LONGHAUL_HOOK_OF(cuLaunchGridAsync, launch_deprecated),
      LONGHAUL_HOOK(cuLaunchCooperativeKernelMultiDevice, launch_on_devices),
  };

  return find_hook_among(hooks, symbol);
}

}  // namespace longhaul::runtime::hooks
