// The hooks of stream-ordered memory, and of cuMemFree, which does not wait for the device for such memory.
#include <array>

#include "runtime/device/stall_notice.h"
#include "runtime/hooks/releases.h"
#include "runtime/hooks/streams/ordered.h"
#include "runtime/hooks/streams/pool_memory.h"

namespace longhaul::runtime::hooks {
namespace {

// Held frees of up to this size never count as a shortage, which saves asking the driver.
constexpr std::size_t kHarmlessHeldBytes = 256 << 20;

// Returns whether held frees occupy more memory than is left. To allocate yet more ahead of them would leave
// none for the saved state of jobs, or for the program's other allocations.
bool do_held_frees_crowd_memory() {
  const std::size_t held = PoolMemory::instance().held_bytes();
  std::size_t free = 0;
  std::size_t total = 0;
  return held > kHarmlessHeldBytes && api().cuMemGetInfo_v2(&free, &total) == CUDA_SUCCESS && held > free;
}

CUresult allocate_after_held_frees(Runtime& runtime, const Stream& stream, const OriginalCall& original) {
  const StallNotice notice("cuMemAllocAsync", "memory is short until the frees behind that kernel have run");
  const auto in_turn = [&] {
    const Scheduler::DirectCall direct(runtime.scheduler(), stream,
                                       Scheduler::DirectCall::When::AfterWaiting);
    return original();
  };
  if (const CUresult result = in_turn(); result != CUDA_ERROR_OUT_OF_MEMORY) return result;
  runtime.scheduler().wait_for_all();
  return in_turn();
}

// Makes the allocation ahead of held work, because the program needs the address now.
CUresult allocate_in(Runtime& runtime, const Stream& stream, const Call::Issue& call) {
  const Call::Issue with_retry = [&](CUstream in) { return with_memory(runtime, [&] { return call(in); }); };
  CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
  if (!do_held_frees_crowd_memory()) result = ahead_of_held_work(runtime, stream, with_retry);
  if (result != CUDA_ERROR_OUT_OF_MEMORY || PoolMemory::instance().held_bytes() == 0) return result;
  return allocate_after_held_frees(runtime, stream, [&] { return with_retry(stream.handle); });
}

// `pool` is empty for the device's current pool.
template <bool PerThread, auto Real, class... Pool>
CUresult allocate_from_pool(CUdeviceptr* address, std::size_t bytes, CUstream handle, Pool... pool) {
  const auto call = [&](CUstream stream) { return (api().*Real)(address, bytes, pool..., stream); };
  const auto original = [&] { return call(named_stream(handle, PerThread)); };
  return intercept(original, [&](Runtime& runtime) {
    const Stream stream = Stream::describe(api(), handle, PerThread);
    if (!stream.context || stream.capturing || !address || ((pool == nullptr) || ...)) return original();
    PoolMemory& books = PoolMemory::instance();
    // A call that passes a paused job also passes the frees behind that job.
    const bool may_reuse = books.held_bytes() > 0 && runtime.scheduler().passes().of_caller().is_empty();
    *address = may_reuse ? books.reuse(stream, bytes, CUmemoryPool{pool...}) : 0;
    if (*address != 0) return CUDA_SUCCESS;
    const CUresult result = allocate_in(runtime, stream, std::cref(call));
    if (result == CUDA_SUCCESS && *address != 0)
      books.note_allocation(*address, bytes, CUmemoryPool{pool...});
    return result;
  });
}

template <bool PerThread>
CUresult allocate(CUdeviceptr* address, std::size_t bytes, CUstream handle) {
  return allocate_from_pool<PerThread, &driver::Driver::cuMemAllocAsync>(address, bytes, handle);
}

template <bool PerThread>
CUresult allocate_from(CUdeviceptr* address, std::size_t bytes, CUmemoryPool pool, CUstream handle) {
  return allocate_from_pool<PerThread, &driver::Driver::cuMemAllocFromPoolAsync>(address, bytes, handle,
                                                                                 pool);
}

template <bool PerThread>
CUresult free_async(CUdeviceptr address, CUstream handle) {
  PoolMemory& books = PoolMemory::instance();
  const auto call = [&](CUstream stream) {
    books.take(address);
    return api().cuMemFreeAsync(address, stream);
  };
  const auto deferral = [&] {
    return memory_at(address, 1) != Memory::Pageable || may_be_of_held_graph() ? Deferral::Hold
                                                                               : Deferral::Wait;
  };
  const auto hold = [&] {
    return books.held_free(books.take(address).value_or(PoolMemory::Allocation{address}),
                           Stream::describe(api(), handle, PerThread));
  };
  return in_order(handle, PerThread, std::cref(call), std::cref(deferral), std::cref(hold));
}

// The form of before CUDA 3.2 cannot name memory of a pool.
CUresult free_memory_v1(unsigned address) {
  const auto original = [address] { return api().cuMemFree(address); };
  return intercept(original, [&](Runtime& runtime) { return after_all_jobs(runtime, original); });
}

CUresult free_memory(CUdeviceptr address) {
  const auto original = [address] { return api().cuMemFree_v2(address); };
  if (address == 0) return original();
  return intercept(original, [&](Runtime& runtime) {
    const auto allocation = PoolMemory::instance().take(address);
    if (!allocation) return after_all_jobs(runtime, original);
    return release_later(runtime, {Resource::Kind::Addresses, address, allocation->bytes}, original,
                         [] { return true; });
  });
}

template <auto Real, class... Args>
CUresult choose_pool(Args... args) {
  const CUresult result = (api().*Real)(args...);
  PoolMemory::instance().note_new_current_pool();
  return result;
}

}  // namespace

void* find_pool_hook(std::string_view symbol) {
  static const std::array hooks = {
      LONGHAUL_EITHER_STREAM(cuMemAllocAsync, _ptsz, allocate),
      LONGHAUL_EITHER_STREAM(cuMemAllocFromPoolAsync, _ptsz, allocate_from),
      LONGHAUL_EITHER_STREAM(cuMemFreeAsync, _ptsz, free_async),
      LONGHAUL_HOOK(cuMemFree, free_memory_v1),
      LONGHAUL_HOOK(cuMemFree_v2, free_memory),
      LONGHAUL_HOOK_OF(cuDeviceSetMemPool, choose_pool),
#if CUDA_VERSION >= 13000
      LONGHAUL_HOOK_OF(cuMemSetMemPool, choose_pool),
#endif
  };
  return find_hook_among(hooks, symbol);
}

}  // namespace longhaul::runtime::hooks
