#include "check/hooks/device_memory.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "driver/context_id.h"
#include "runtime/device/owned.h"
#include "runtime/hooks/hooks.h"

namespace longhaul::check::hooks {
namespace {

using runtime::hooks::api;

constexpr std::size_t kMostZerosAtOnce = 16 << 20;

// Each context gets one stream. The table is never destroyed, because the driver frees each stream with its
// context.
CUresult find_own_stream(CUcontext context, CUstream& stream) {
  static auto* const mutex = new std::mutex;
  static auto* const streams = new std::map<unsigned long long, runtime::OwnedStream>;
  unsigned long long id = 0;
  if (const CUresult asked = driver::context_id(api(), context, id); asked != CUDA_SUCCESS) return asked;
  const std::lock_guard lock(*mutex);
  runtime::OwnedStream& own = (*streams)[id];
  const CUresult result = own ? CUDA_SUCCESS : runtime::create_nonblocking_stream(api(), own);
  stream = own.get();
  return result;
}

CUresult finish_in_own_stream(CUcontext context, const std::function<CUresult(CUstream)>& work) {
  const driver::ContextScope scope(api(), context);
  CUstream stream = nullptr;
  CUresult result = find_own_stream(context, stream);
  if (result == CUDA_SUCCESS) result = work(stream);
  return result == CUDA_SUCCESS ? api().cuStreamSynchronize(stream) : result;
}

}  // namespace

Memory kind_at(CUdeviceptr address) {
  unsigned type = 0;
  unsigned is_managed = 0;
  std::array names = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  std::array<void*, names.size()> values = {&type, &is_managed};
  if (api().cuPointerGetAttributes(names.size(), names.data(), values.data(), address) != CUDA_SUCCESS)
    return Memory::Device;
  if (is_managed != 0) return Memory::Managed;
  if (type == CU_MEMORYTYPE_HOST) return Memory::Pinned;
  return type == 0 ? Memory::Pageable : Memory::Device;
}

CUresult clear_device_memory(CUdeviceptr start, std::size_t bytes, bool may_be_busy) {
  const std::vector<char> zeros(may_be_busy ? std::min(bytes, kMostZerosAtOnce) : 0);
  return finish_in_own_stream(runtime::hooks::current_context(), [&](CUstream stream) {
    if (!may_be_busy) return api().cuMemsetD8Async(start, 0, bytes, stream);
    CUresult result = CUDA_SUCCESS;
    for (std::size_t at = 0; at < bytes && result == CUDA_SUCCESS; at += zeros.size())
      result =
          api().cuMemcpyHtoDAsync_v2(start + at, zeros.data(), std::min(zeros.size(), bytes - at), stream);
    return result;
  });
}

CUresult read_device_memory(CUcontext context, void* into, CUdeviceptr start, std::size_t bytes) {
  return finish_in_own_stream(
      context, [&](CUstream stream) { return api().cuMemcpyDtoHAsync_v2(into, start, bytes, stream); });
}

}  // namespace longhaul::check::hooks
