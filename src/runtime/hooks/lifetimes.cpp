// The hooks that initialise the driver, set a context's limits, unload modules and destroy contexts.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

#include "base/log.h"
#include "runtime/hooks/releases.h"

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

// Companions raise the driver's stack limit, but the program is told the native one. Otherwise a program that
// sets what it has read would make each companion larger than the last.
CUresult read_limit(Runtime& runtime, std::size_t* value, CUlimit limit) {
  const CUresult result = api().cuCtxGetLimit(value, limit);
  if (result != CUDA_SUCCESS || limit != CU_LIMIT_STACK_SIZE) return result;
  if (const std::shared_ptr<Context> context = runtime.kernels().known_context(current_context()))
    *value = std::min<std::size_t>(*value, context->stack.native_bytes());
  return result;
}

CUresult get_limit(std::size_t* value, CUlimit limit) {
  return with_runtime([&] { return api().cuCtxGetLimit(value, limit); },
                      [&](Runtime& runtime) { return read_limit(runtime, value, limit); });
}

// Returns whether the driver waits for the context's work before it changes the limit.
bool change_waits(CUlimit limit) {
  return limit != CU_LIMIT_PRINTF_FIFO_SIZE && limit != CU_LIMIT_MALLOC_HEAP_SIZE &&
         limit != CU_LIMIT_MAX_L2_FETCH_GRANULARITY;
}

CUresult set_limit(CUlimit limit, std::size_t value) {
  const auto original = [&] { return api().cuCtxSetLimit(limit, value); };
  return intercept(original, [&](Runtime& runtime) {
    std::size_t before = 0;
    const bool changes = read_limit(runtime, &before, limit) == CUDA_SUCCESS && before != value;
    // The driver's own stack limit may be higher than the program's, and lowering it would wait.
    if (limit == CU_LIMIT_STACK_SIZE && before != 0 && !changes) return CUDA_SUCCESS;
    CUresult result = changes && change_waits(limit) ? runtime.scheduler().synchronise() : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS) result = with_memory(runtime, original);
    if (result != CUDA_SUCCESS || limit != CU_LIMIT_STACK_SIZE) return result;
    if (const auto context = runtime.kernels().known_context(current_context())) context->stack.on_set(value);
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

// The driver does not say how many references a primary context has. This counts, for each device, those that
// it is known to have. Devices beyond these count as having none.
std::array<std::atomic<int>, 64> known_references;

std::atomic<int>* references_to(CUdevice device) {
  return device >= 0 && std::cmp_less(device, known_references.size())
             ? &known_references[static_cast<std::size_t>(device)]
             : nullptr;
}

CUresult retain_primary(CUcontext* context, CUdevice device) {
  const CUresult result = with_room([&] { return api().cuDevicePrimaryCtxRetain(context, device); });
  if (std::atomic<int>* references = references_to(device); references && result == CUDA_SUCCESS)
    ++*references;
  return result;
}

// Counts one reference less. Returns whether the context is known to have another.
bool drop_reference(CUdevice device) {
  std::atomic<int>* references = references_to(device);
  int before = references ? references->load() : 0;
  while (before > 0 && !references->compare_exchange_weak(before, before - 1)) {
  }
  return before > 1;
}

template <auto Real, bool Resets>
CUresult release_primary(CUdevice device) {
  const auto original = [&] { return (api().*Real)(device); };
  // A release that is not the last one waits for nothing.
  if (!Resets && drop_reference(device)) return original();
  // Whoever resets the context may also drop references to it, through calls that no hook sees.
  if (std::atomic<int>* references = references_to(device); Resets && references) *references = 0;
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
      LONGHAUL_HOOK(cuCtxGetLimit, get_limit),
      LONGHAUL_HOOK(cuCtxSetLimit, set_limit),
      LONGHAUL_HOOK(cuDevicePrimaryCtxRetain, retain_primary),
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
