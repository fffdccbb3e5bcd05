// The hooks of the calls that release a resource, and of those that need such a release to have been made.
// runtime/deferred_releases.h gives the rule.
#include "runtime/hooks/releases.h"

#include <array>

#include "runtime/device/stall_notice.h"

namespace longhaul::runtime::hooks {
namespace {

using driver::Driver;

// Asking for the object's description finds a bad handle while the hook can still return the error.
template <auto Real, auto Describe, Resource::Kind Kind, class Object>
CUresult destroy_object(Object object) {
  const auto original = [object] { return (api().*Real)(object); };
  return intercept(original, [&](Runtime& runtime) {
    // A restart from a checkpoint needs the same handles as the first run, whatever the timing.
    if (Runtime::has_checkpoints()) {
      const StallNotice notice("the destruction of a texture or surface",
                               "--checkpoint needs the same handles in every run");
      runtime.scheduler().wait_for_all();
    }
    return release_later(runtime, {Kind, object}, original, [&] {
      CUDA_RESOURCE_DESC description;
      return !Runtime::has_checkpoints() && object != 0 &&
             (api().*Describe)(&description, object) == CUDA_SUCCESS;
    });
  });
}

bool is_mapped(CUdeviceptr address) {
  unsigned type = 0;
  return api().cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) == CUDA_SUCCESS;
}

CUresult unmap(CUdeviceptr start, std::size_t bytes) {
  const auto original = [=] { return api().cuMemUnmap(start, bytes); };
  return intercept(original, [&](Runtime& runtime) {
    return release_later(runtime, {Resource::Kind::Addresses, start, bytes}, original,
                         [&] { return bytes > 0 && is_mapped(start) && is_mapped(start + bytes - 1); });
  });
}

CUresult free_addresses(CUdeviceptr start, std::size_t bytes) {
  const auto original = [=] { return api().cuMemAddressFree(start, bytes); };
  return with_runtime(original, [&](Runtime& runtime) {
    const Resource range = {Resource::Kind::Addresses, start, bytes};
    if (!runtime.releases().is_pending(range)) return original();
    runtime.releases().add(range, original);
    runtime.wake();
    return CUDA_SUCCESS;
  });
}

template <class Original>
CUresult reuse_addresses(CUdeviceptr start, std::size_t bytes, const Original& original) {
  return with_runtime(original, [&](Runtime& runtime) {
    if (start != 0) runtime.releases().make_now({Resource::Kind::Addresses, start, bytes});
    return with_memory(runtime, original);
  });
}

CUresult map(CUdeviceptr start, std::size_t bytes, std::size_t offset, CUmemGenericAllocationHandle handle,
             unsigned long long flags) {
  return reuse_addresses(start, bytes, [&] { return api().cuMemMap(start, bytes, offset, handle, flags); });
}

CUresult reserve_addresses(CUdeviceptr* start, std::size_t bytes, std::size_t alignment, CUdeviceptr wanted,
                           unsigned long long flags) {
  return reuse_addresses(wanted, bytes,
                         [&] { return api().cuMemAddressReserve(start, bytes, alignment, wanted, flags); });
}

CUresult free_host(void* pointer) {
  const auto original = [&] { return api().cuMemFreeHost(pointer); };
  if (!pointer) return original();
  return intercept(original, [&](Runtime& runtime) { return after_all_jobs(runtime, original); });
}

// Frees the current context's local memory that only companions need. That waits for the device, so it is
// done only if no job is unfinished and nothing there can be waiting for the caller.
bool shrink_local_memory(Runtime& runtime) {
  if (!runtime.scheduler().is_idle()) return false;
  const std::shared_ptr<Context> context = runtime.kernels().known_context(current_context());
  if (!context) return false;
  const driver::ContextScope scope(api(), context->handle);
  const Waiters::Loading no_waiters(runtime.scheduler().waiters(), context->handle);
  return no_waiters && context->stack.shrink();
}

}  // namespace

CUresult release_later(Runtime& runtime, const Resource& resource, const std::function<CUresult()>& release,
                       const std::function<bool()>& is_valid) {
  DeferredReleases& releases = runtime.releases();
  releases.collect();
  // A second release of one resource is an error, which the driver reports once it has seen the first.
  if (releases.make_now(resource) || runtime.scheduler().is_idle() || !is_valid()) return release();
  releases.add(resource, release);
  runtime.wake();
  return CUDA_SUCCESS;
}

CUresult after_all_jobs(Runtime& runtime, const OriginalCall& original) {
  const CUresult error = runtime.scheduler().synchronise();
  runtime.releases().collect();
  return error == CUDA_SUCCESS ? original() : error;
}

bool give_memory_back(Runtime& runtime) {
  const bool released = runtime.releases().release_memory();
  const bool unmapped = runtime.kernels().make_room();
  return shrink_local_memory(runtime) || unmapped || released;
}

bool has_made_room() {
  bool made = false;
  after(CUDA_SUCCESS, [&](Runtime& runtime) { made = give_memory_back(runtime); });
  return made;
}

CUresult with_memory(Runtime& runtime, const OriginalCall& call) {
  const CUresult result = call();
  return result == CUDA_ERROR_OUT_OF_MEMORY && give_memory_back(runtime) ? call() : result;
}

void* find_release_hook(std::string_view symbol) {
  static const std::array hooks = {
      LONGHAUL_HOOK(cuTexObjectDestroy,
                    destroy_object<&Driver::cuTexObjectDestroy, &Driver::cuTexObjectGetResourceDesc,
                                   Resource::Kind::Texture>),
      LONGHAUL_HOOK(cuSurfObjectDestroy,
                    destroy_object<&Driver::cuSurfObjectDestroy, &Driver::cuSurfObjectGetResourceDesc,
                                   Resource::Kind::Surface>),
      LONGHAUL_HOOK(cuMemUnmap, unmap),
      LONGHAUL_HOOK(cuMemAddressFree, free_addresses),
      LONGHAUL_HOOK(cuMemMap, map),
      LONGHAUL_HOOK(cuMemAddressReserve, reserve_addresses),
      LONGHAUL_HOOK(cuMemFreeHost, free_host),
  };
  return find_hook_among(hooks, symbol);
}

}  // namespace longhaul::runtime::hooks
