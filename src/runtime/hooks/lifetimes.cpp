// The hooks that initialise the driver, set a context's limits, unload modules and destroy contexts.
#include <atomic>

#include "base/log.h"
#include "runtime/hooks/hooks.h"

namespace longhaul::runtime::hooks {
namespace {

// `longhaul run` does not call cuInit itself, to save time. So this hook is where a missing GPU is usually
// reported.
CUresult initialise(unsigned flags) {
  static std::atomic<bool> told;
  const CUresult result = api().cuInit(flags);
  if (result == CUDA_SUCCESS || flags != 0 || told.exchange(true)) return result;
  return intercept([&] { return result; },
                   [&](Runtime& /*unused*/) {
                     log_error("no usable GPU: cuInit failed with {}. To run without one, add --device cpu",
                               api().describe(result));
                     return result;
                   });
}

CUresult set_limit(CUlimit limit, std::size_t value) {
  const auto original = [&] { return api().cuCtxSetLimit(limit, value); };
  return intercept(original, [&](Runtime& runtime) {
    CUresult result = runtime.scheduler().synchronise();
    if (result == CUDA_SUCCESS) result = original();
    if (result == CUDA_SUCCESS && limit == CU_LIMIT_STACK_SIZE) runtime.kernels().stack_size_changed(value);
    return result;
  });
}

template <auto Real, class Handle>
CUresult unload_code(Handle handle) {
  const auto original = [&] { return (api().*Real)(handle); };
  return intercept(original, [&](Runtime& runtime) { return runtime.unload(handle, original); });
}

template <auto Real>
CUresult destroy_context(CUcontext context) {
  const auto original = [&] { return (api().*Real)(context); };
  return intercept(original, [&](Runtime& runtime) {
    return runtime.release_context([&] { return context; }, original, [] { return true; });
  });
}

// cuCtxDetach destroys the context only if it drops the last reference, and then it also pops the context.
CUresult detach_context(CUcontext context) {
  const auto original = [&] { return api().cuCtxDetach(context); };
  return intercept(original, [&](Runtime& runtime) {
    return runtime.release_context([&] { return context; }, original,
                                   [&] {
                                     CUcontext current = nullptr;
                                     return api().cuCtxGetCurrent(&current) != CUDA_SUCCESS ||
                                            current != context;
                                   });
  });
}

bool is_primary_active(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  return api().cuDevicePrimaryCtxGetState(device, &flags, &active) == CUDA_SUCCESS && active != 0;
}

// Returns the device's primary context, or null if that is not active. The CUDA runtime gets the context
// through no public call, so retaining it is the only way to learn the handle.
CUcontext primary_context(CUdevice device) {
  CUcontext context = nullptr;
  if (!is_primary_active(device) || api().cuDevicePrimaryCtxRetain(&context, device) != CUDA_SUCCESS)
    return nullptr;
  return api().cuDevicePrimaryCtxRelease_v2(device) == CUDA_SUCCESS ? context : nullptr;
}

template <auto Real, bool Resets>
CUresult release_primary(CUdevice device) {
  const auto original = [&] { return (api().*Real)(device); };
  return intercept(original, [&](Runtime& runtime) {
    return runtime.release_context([&] { return primary_context(device); }, original,
                                   [&] { return Resets || !is_primary_active(device); });
  });
}

}  // namespace

void* find_lifetime_hook(std::string_view symbol) {
  using driver::Driver;
  static const std::array hooks = {
      LONGHAUL_HOOK(cuInit, initialise),
      LONGHAUL_HOOK(cuCtxSetLimit, set_limit),
      LONGHAUL_HOOK_OF(cuModuleUnload, unload_code),
      LONGHAUL_HOOK_OF(cuLibraryUnload, unload_code),
      LONGHAUL_HOOK_OF(cuCtxDestroy, destroy_context),
      LONGHAUL_HOOK_OF(cuCtxDestroy_v2, destroy_context),
      LONGHAUL_HOOK(cuCtxDetach, detach_context),
      LONGHAUL_HOOK(cuDevicePrimaryCtxRelease, release_primary<&Driver::cuDevicePrimaryCtxRelease, false>),
      LONGHAUL_HOOK(cuDevicePrimaryCtxRelease_v2,
                    release_primary<&Driver::cuDevicePrimaryCtxRelease_v2, false>),
      LONGHAUL_HOOK(cuDevicePrimaryCtxReset, release_primary<&Driver::cuDevicePrimaryCtxReset, true>),
      LONGHAUL_HOOK(cuDevicePrimaryCtxReset_v2, release_primary<&Driver::cuDevicePrimaryCtxReset_v2, true>),
  };
  return find_hook_among(hooks, symbol);
}

}  // namespace longhaul::runtime::hooks
