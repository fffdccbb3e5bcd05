// Kernel and graph launches, and the questions that a program asks about a stream.
#include <functional>
#include <vector>

#include "runtime/hooks/hooks.h"

namespace longhaul::runtime::hooks {
namespace {

using driver::Driver;

template <class Original>
CUresult submit(const Launch& launch, const Original& original) {
  return intercept(original, [&](Runtime& runtime) { return runtime.launch(launch, std::cref(original)); });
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
  return intercept(original,
                   [&](Runtime& runtime) { return runtime.launch_deprecated({&function, 1}, original); });
}

CUresult launch_on_devices(CUDA_LAUNCH_PARAMS* launches, unsigned count, unsigned flags) {
  const auto original = [&] { return api().cuLaunchCooperativeKernelMultiDevice(launches, count, flags); };
  return intercept(original, [&](Runtime& runtime) {
    std::vector<CUfunction> functions;
    for (unsigned i = 0; launches && i < count; ++i) functions.push_back(launches[i].function);
    return runtime.launch_deprecated(functions, original);
  });
}

template <auto Real, class... Rest>
CUresult instantiate_graph(CUgraphExec* executable, CUgraph graph, Rest... rest) {
  return after((api().*Real)(executable, graph, rest...),
               [&](Runtime& runtime) { runtime.graphs().record(*executable, graph); });
}

template <auto Real, class... Rest>
CUresult update_graph(CUgraphExec executable, CUgraph graph, Rest... rest) {
  return after((api().*Real)(executable, graph, rest...),
               [&](Runtime& runtime) { runtime.graphs().record(executable, graph); });
}

CUresult destroy_graph(CUgraphExec executable) {
  const auto original = [&] { return api().cuGraphExecDestroy(executable); };
  return intercept(original, [&](Runtime& runtime) {
    runtime.graphs().remove(executable);
    return original();
  });
}

template <auto Real, bool PerThread>
CUresult launch_graph(CUgraphExec executable, CUstream stream) {
  const auto original = [&] { return (api().*Real)(executable, stream); };
  return intercept(original, [&](Runtime& runtime) {
    return runtime.launch_graph(executable, Stream::describe(api(), stream, PerThread), std::cref(original));
  });
}

template <auto Real, bool PerThread>
CUresult query_stream(CUstream handle) {
  const auto original = [&] { return (api().*Real)(handle); };
  return intercept(original, [&](Runtime& runtime) {
    const Stream stream = Stream::describe(api(), handle, PerThread);
    if (stream.capturing) return original();
    if (runtime.scheduler().has_jobs_before(stream)) return CUDA_ERROR_NOT_READY;
    const CUresult error = runtime.scheduler().error_of(stream.context);
    return error == CUDA_SUCCESS ? original() : error;
  });
}

// It adds no work, so it takes no turn that another thread's launch would have to wait for.
template <auto Real, bool PerThread>
CUresult synchronize_stream(CUstream handle) {
  const auto original = [&] { return (api().*Real)(handle); };
  return intercept(original, [&](Runtime& runtime) {
    const Stream stream = Stream::describe(api(), handle, PerThread);
    if (stream.capturing) return original();
    runtime.scheduler().wait_for(stream);
    const CUresult error = runtime.scheduler().error_of(stream.context);
    return error == CUDA_SUCCESS ? original() : error;
  });
}

}  // namespace

void* find_launch_hook(std::string_view symbol) {
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LONGHAUL_BOTH_STREAMS(call, hook)          \
  LONGHAUL_HOOK(call, hook<&Driver::call, false>), \
      LONGHAUL_HOOK(call##_ptsz, hook<&Driver::call##_ptsz, true>)
  // NOLINTEND(bugprone-macro-parentheses)
  static const std::array hooks = {
      LONGHAUL_BOTH_STREAMS(cuLaunchKernel, launch_kernel),
      LONGHAUL_BOTH_STREAMS(cuLaunchKernelEx, launch_configured),
      LONGHAUL_BOTH_STREAMS(cuLaunchCooperativeKernel, launch_cooperative),
      LONGHAUL_BOTH_STREAMS(cuGraphLaunch, launch_graph),
      LONGHAUL_BOTH_STREAMS(cuStreamQuery, query_stream),
      LONGHAUL_BOTH_STREAMS(cuStreamSynchronize, synchronize_stream),
      LONGHAUL_HOOK_OF(cuLaunch, launch_deprecated),
      LONGHAUL_HOOK_OF(cuLaunchGrid, launch_deprecated),
      LONGHAUL_HOOK_OF(cuLaunchGridAsync, launch_deprecated),
      LONGHAUL_HOOK(cuLaunchCooperativeKernelMultiDevice, launch_on_devices),
      LONGHAUL_HOOK_OF(cuGraphInstantiate, instantiate_graph),
      LONGHAUL_HOOK_OF(cuGraphInstantiate_v2, instantiate_graph),
      LONGHAUL_HOOK_OF(cuGraphInstantiateWithFlags, instantiate_graph),
      LONGHAUL_HOOK_OF(cuGraphInstantiateWithParams, instantiate_graph),
      LONGHAUL_HOOK_OF(cuGraphInstantiateWithParams_ptsz, instantiate_graph),
      LONGHAUL_HOOK_OF(cuGraphExecUpdate, update_graph),
      LONGHAUL_HOOK_OF(cuGraphExecUpdate_v2, update_graph),
      LONGHAUL_HOOK(cuGraphExecDestroy, destroy_graph),
  };
#undef LONGHAUL_BOTH_STREAMS
  return find_hook_among(hooks, symbol);
}

}  // namespace longhaul::runtime::hooks
