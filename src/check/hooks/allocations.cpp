// Allocations and their ends. New memory is cleared, because what it would hold depends on what longhaul has
// allocated before, and programs copy padding and unused elements to the host.
#include <array>
#include <bit>
#include <cstring>

#include "check/hooks/device_memory.h"
#include "check/hooks/wrappers.h"

namespace longhaul::check::hooks {
namespace {

using Use = SharedMemory::Use;

void note_unless_cleared(CUresult cleared) {
  if (cleared == CUDA_SUCCESS) return;
  recorder().journal().add_gap(
      "Some new device memory could not be cleared, so bytes that the program never set may differ.");
}

CUresult note_device_memory(CUresult result, const CUdeviceptr* start, std::size_t bytes,
                            std::optional<Use> use = std::nullopt) {
  if (result != CUDA_SUCCESS || bytes == 0) return result;
  recorder().on_allocation(*start, bytes, use);
  note_unless_cleared(clear_device_memory(*start, bytes, recorder().may_be_busy()));
  return result;
}

CUresult allocate_plain(const Pass& pass, CUdeviceptr* start, std::size_t bytes) {
  return note_device_memory(pass(), start, bytes);
}

CUresult allocate_pitched(const Pass& pass, CUdeviceptr* start, std::size_t* pitch, std::size_t /*width*/,
                          std::size_t rows, unsigned /*element_bytes*/) {
  const CUresult result = pass();
  return note_device_memory(result, start, result == CUDA_SUCCESS ? *pitch * rows : 0);
}

CUresult allocate_managed(const Pass& pass, CUdeviceptr* start, std::size_t bytes, unsigned /*flags*/) {
  return note_device_memory(pass(), start, bytes, Use::Managed);
}

// Earlier work in the stream may still be using the memory, so the memset keeps the stream's order.
CUresult allocate_in_stream(const Pass& pass, NullStream null, CUdeviceptr* start, std::size_t bytes,
                            CUstream handle) {
  static const auto ordered_memset = reinterpret_cast<decltype(driver::Driver::cuMemsetD8Async)>(
      runtime::hooks::find_copy_hook("cuMemsetD8Async"));
  const auto stream = running_stream(null, handle);
  const CUresult result = pass();
  if (result != CUDA_SUCCESS || bytes == 0) return result;
  recorder().on_allocation(*start, bytes, std::nullopt);
  note_unless_cleared(stream ? ordered_memset(*start, 0, bytes, stream->handle) : CUDA_ERROR_NOT_SUPPORTED);
  return result;
}

CUresult allocate_in_pool(const Pass& pass, NullStream null, CUdeviceptr* start, std::size_t bytes,
                          CUmemoryPool /*pool*/, CUstream handle) {
  return allocate_in_stream(pass, null, start, bytes, handle);
}

CUresult allocate_host_with_flags(const Pass& pass, void** start, std::size_t bytes, unsigned flags) {
  const CUresult result = pass();
  if (result != CUDA_SUCCESS || bytes == 0) return result;
  std::memset(*start, 0, bytes);
  recorder().on_allocation(reinterpret_cast<CUdeviceptr>(*start), bytes,
                           (flags & CU_MEMHOSTALLOC_DEVICEMAP) != 0 ? Use::Mapped : Use::Pinned);
  return result;
}

CUresult allocate_host(const Pass& pass, void** start, std::size_t bytes) {
  return allocate_host_with_flags(pass, start, bytes, 0);
}

CUresult register_host(const Pass& pass, void* start, std::size_t bytes, unsigned flags) {
  const CUresult result = pass();
  // Reading a device's registers may change them.
  if (result != CUDA_SUCCESS || (flags & CU_MEMHOSTREGISTER_IOMEMORY) != 0) return result;
  recorder().on_allocation(reinterpret_cast<CUdeviceptr>(start), bytes,
                           (flags & CU_MEMHOSTREGISTER_DEVICEMAP) != 0 ? Use::Mapped : Use::Pinned);
  return result;
}

CUresult map_host(const Pass& pass, CUdeviceptr* /*on_device*/, void* address, unsigned /*flags*/) {
  recorder().on_mapping(reinterpret_cast<CUdeviceptr>(address));
  return pass();
}

// The program need not ask for the size, so the call is made again.
template <auto LookUp, class Owner>
CUresult find_variable(const Pass& pass, CUdeviceptr* /*address*/, std::size_t* /*size*/, Owner owner,
                       const char* name) {
  const CUresult result = pass();
  CUdeviceptr start = 0;
  std::size_t bytes = 0;
  if (result != CUDA_SUCCESS || (api().*LookUp)(&start, &bytes, owner, name) != CUDA_SUCCESS) return result;
  recorder().on_allocation(start, bytes, std::nullopt);
  return result;
}

CUresult finish_context() {
  const CUresult result = runtime::Runtime::instance().scheduler().synchronise();
  return result == CUDA_SUCCESS ? api().cuCtxSynchronize() : result;
}

// These calls wait for the device before they release the memory. That wait is brought forward if results
// are still to be hashed there.
template <class Address>
CUresult release(const Pass& pass, Address address) {
  const auto start = std::bit_cast<CUdeviceptr>(address);
  if (recorder().holds_unread(start))
    waiting(finish_context, {.stream = {.context = runtime::hooks::current_context()}});
  recorder().before_release(start);
  return pass();
}

CUresult release_in_stream(const Pass& pass, CUdeviceptr start, CUstream /*stream*/) {
  recorder().before_release(start);
  return pass();
}

CUresult end_context(const Pass& pass) {
  recorder().read_overdue();
  const CUresult result = pass();
  recorder().collect_printed();
  return result;
}

}  // namespace

std::span<const Wrapper> allocation_wrappers() {
  using driver::Driver;
  static const std::array wrappers = {
      LONGHAUL_WRAP(cuMemAlloc_v2, allocate_plain),
      LONGHAUL_WRAP(cuMemAllocPitch_v2, allocate_pitched),
      LONGHAUL_WRAP(cuMemAllocManaged, allocate_managed),
      LONGHAUL_WRAP_STREAMS(cuMemAllocAsync, allocate_in_stream),
      LONGHAUL_WRAP_STREAMS(cuMemAllocFromPoolAsync, allocate_in_pool),
      LONGHAUL_WRAP(cuMemAllocHost_v2, allocate_host),
      LONGHAUL_WRAP(cuMemHostAlloc, allocate_host_with_flags),
      LONGHAUL_WRAP(cuMemHostRegister_v2, register_host),
      LONGHAUL_WRAP(cuMemHostGetDevicePointer_v2, map_host),
      LONGHAUL_WRAP(cuModuleGetGlobal_v2, find_variable<&Driver::cuModuleGetGlobal_v2, CUmodule>),
      LONGHAUL_WRAP(cuLibraryGetGlobal, find_variable<&Driver::cuLibraryGetGlobal, CUlibrary>),
      LONGHAUL_WRAP(cuMemFree_v2, release<CUdeviceptr>),
      LONGHAUL_WRAP(cuMemFreeHost, release<void*>),
      LONGHAUL_WRAP(cuMemHostUnregister, release<void*>),
      LONGHAUL_WRAP_STREAMS(cuMemFreeAsync, release_in_stream),
      LONGHAUL_WRAP(cuCtxDestroy_v2, end_context),
      LONGHAUL_WRAP(cuDevicePrimaryCtxReset, end_context),
      LONGHAUL_WRAP(cuDevicePrimaryCtxReset_v2, end_context),
  };
  return wrappers;
}

}  // namespace longhaul::check::hooks
