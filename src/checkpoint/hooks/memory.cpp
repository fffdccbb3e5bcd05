// These hooks serve device allocations from longhaul's heap, and record which memory is pinned or managed.
#include <array>
#include <cstring>

#include "checkpoint/hooks/wrappers.h"
#include "runtime/runtime.h"

namespace longhaul::checkpoint::hooks {
namespace {

constexpr std::size_t kPitchUnit = 512;

CUresult allocate(const Pass& pass, CUdeviceptr* address, std::size_t bytes, OptionalStream stream) {
  if (!address || bytes == 0) return pass();
  Step step(session(), "an allocation", stream.value_or(nullptr));
  if (!step) return step.bypass(pass);
  const auto take = [&] {
    const auto start = session().with_room([&] { return session().device().heap.allocate(bytes); });
    if (start) *address = *start;
    return start ? CUDA_SUCCESS : start.error();
  };
  step.add(bytes);
  return step.perform([&](std::string& /*answer*/) { return take(); },
                      [&](std::string_view /*answer*/) {
                        if (take() != CUDA_SUCCESS)
                          session().refuse(fmt::format("the device has no room for {} more bytes", bytes));
                      });
}

CUresult allocate_rows(const Pass& pass, CUdeviceptr* address, std::size_t* pitch, std::size_t width,
                       std::size_t rows, unsigned element_bytes) {
  const bool is_valid = element_bytes == 4 || element_bytes == 8 || element_bytes == 16;
  if (!is_valid || !address || !pitch || rows == 0 || width > Heap::kAddresses.bytes / rows) return pass();
  *pitch = (width + kPitchUnit - 1) / kPitchUnit * kPitchUnit;
  return allocate(pass, address, *pitch * rows, std::nullopt);
}

// New managed and pinned memory is zeroed, because all its bytes enter the digest once it is shared.
CUresult allocate_managed(const Pass& pass, CUdeviceptr* address, std::size_t bytes, unsigned /*flags*/) {
  if (!address || bytes == 0) return pass();
  Step step(session(), "a managed allocation");
  if (!step) return step.bypass(pass);
  if (bytes > SharedMemory::kMostBytes)
    return step.bypass(pass,
                       fmt::format("more than {} MiB of managed memory", SharedMemory::kMostBytes >> 20));
  const auto take = [&] {
    const CUresult result = pass();
    if (result != CUDA_SUCCESS) return result;
    void* const start = reinterpret_cast<void*>(*address);
    std::memset(start, 0, bytes);
    session().device().host_memory.add(start, *address, bytes, true);
    return result;
  };
  step.add(bytes);
  return step.perform([&](std::string& /*answer*/) { return take(); },
                      [&](std::string_view /*answer*/) {
                        if (take() != CUDA_SUCCESS)
                          session().refuse("its managed memory cannot be allocated");
                      });
}

CUresult unpin(const Pass& pass, void* start) {
  if (const Session::Lock lock = session().lock(); start) session().device().forget_region(start);
  return pass();
}

CUresult create_pool(const Pass& pass, CUmemoryPool* /*pool*/, const CUmemPoolProps* properties) {
  const CUresult result = pass();
  if (result != CUDA_SUCCESS) return result;
  CUdevice device = -1;
  api().cuCtxGetDevice(&device);
  if (properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED ||
      properties->handleTypes != CU_MEM_HANDLE_TYPE_NONE ||
      properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE || properties->location.id != device) {
    const Session::Lock lock = session().lock();
    session().give_up("a memory pool that can be shared, or is not in this GPU's memory");
  }
  return result;
}

// The pool is ignored, because only those in the device's own memory are covered.
CUresult allocate_from_pool(const Pass& pass, CUdeviceptr* address, std::size_t bytes, CUmemoryPool /*pool*/,
                            CUstream stream) {
  return allocate(pass, address, bytes, stream);
}

// Frees heap memory after checkpoints have ended. Calls are asynchronous again by then, so a kernel or a
// graph that is being captured may still need the memory.
CUresult free_when_idle(CUdeviceptr address, OptionalStream stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  if (stream) api().cuStreamIsCapturing(*stream, &capture);
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE) return CUDA_SUCCESS;
  CUresult result = runtime::Runtime::instance().scheduler().synchronise();
  if (result == CUDA_SUCCESS) result = api().cuCtxSynchronize();
  if (result != CUDA_SUCCESS) return result;
  const Session::Lock lock = session().lock();
  return session().device().heap.free(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult free_memory(const Pass& pass, CUdeviceptr address, OptionalStream stream) {
  if (!Heap::kAddresses.contains(address)) return unpin(pass, reinterpret_cast<void*>(address));
  Step step(session(), "a free", stream.value_or(nullptr));
  if (!step) return step.bypass([&] { return free_when_idle(address, stream); });
  if (!stream) session().output().print_held();
  Heap& heap = session().device().heap;
  step.add(address);
  return step.perform(
      [&](std::string& /*answer*/) { return heap.free(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; },
      [&](std::string_view /*answer*/) { heap.free(address); });
}

CUresult get_range(const Pass& pass, CUdeviceptr* start, std::size_t* bytes, CUdeviceptr address) {
  if (!Heap::kAddresses.contains(address)) return pass();
  const Session::Lock lock = session().lock();
  const std::optional<Span> found = session().device().heap.find(address);
  if (found && start) *start = found->start;
  if (found && bytes) *bytes = found->bytes;
  return found ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

// The answer is journaled, because programs choose the size of their work from the free memory.
CUresult get_free_memory(const Pass& pass, std::size_t* free, std::size_t* total) {
  Step step(session(), "a question about free memory");
  if (!step) return step.bypass(pass);
  const auto give = [&](std::string_view answer) {
    WireReader wire(answer);
    for (std::size_t* value : {free, total}) {
      const std::uint64_t number = wire.number();
      if (value) *value = number;
    }
  };
  return step.perform(
      [&](std::string& answer) {
        std::array<std::size_t, 2> bytes{};
        const CUresult result = api().cuMemGetInfo_v2(bytes.data(), &bytes[1]);
        put_number(answer, std::min<std::uint64_t>(bytes[0] + session().borrowed_bytes(), bytes[1]));
        put_number(answer, bytes[1]);
        if (result == CUDA_SUCCESS) give(answer);
        return result;
      },
      give);
}

CUresult note_pinned(CUresult result, void* const* start, std::size_t bytes) {
  if (result != CUDA_SUCCESS || bytes == 0) return result;
  auto on_device = reinterpret_cast<CUdeviceptr>(*start);
  api().cuMemHostGetDevicePointer_v2(&on_device, *start, 0);
  const Session::Lock lock = session().lock();
  session().device().host_memory.add(*start, on_device, bytes);
  return result;
}

CUresult pin(const Pass& pass, void** start, std::size_t bytes) {
  const CUresult result = pass();
  if (result == CUDA_SUCCESS && bytes > 0 && bytes <= SharedMemory::kMostBytes) std::memset(*start, 0, bytes);
  return note_pinned(result, start, bytes);
}

CUresult pin_with_flags(const Pass& pass, void** start, std::size_t bytes, unsigned /*flags*/) {
  return pin(pass, start, bytes);
}

CUresult pin_in_place(const Pass& pass, void* start, std::size_t bytes, unsigned /*flags*/) {
  return note_pinned(pass(), &start, bytes);
}

}  // namespace

std::span<const Wrapper> memory_wrappers() {
  static const std::array wrappers = {
      LONGHAUL_WRAP(cuMemAlloc_v2, allocate),
      LONGHAUL_WRAP(cuMemAllocPitch_v2, allocate_rows),
      LONGHAUL_WRAP_STREAMS(cuMemAllocAsync, allocate),
      LONGHAUL_WRAP_STREAMS(cuMemAllocFromPoolAsync, allocate_from_pool),
      LONGHAUL_WRAP(cuMemAllocManaged, allocate_managed),
      LONGHAUL_WRAP(cuMemPoolCreate, create_pool),
      LONGHAUL_WRAP(cuMemFree_v2, free_memory),
      LONGHAUL_WRAP_STREAMS(cuMemFreeAsync, free_memory),
      LONGHAUL_WRAP(cuMemGetAddressRange_v2, get_range),
      LONGHAUL_WRAP(cuMemGetInfo_v2, get_free_memory),
      LONGHAUL_WRAP(cuMemAllocHost_v2, pin),
      LONGHAUL_WRAP(cuMemHostAlloc, pin_with_flags),
      LONGHAUL_WRAP(cuMemHostRegister_v2, pin_in_place),
      LONGHAUL_WRAP(cuMemFreeHost, unpin),
      LONGHAUL_WRAP(cuMemHostUnregister, unpin),
  };
  return wrappers;
}

}  // namespace longhaul::checkpoint::hooks
