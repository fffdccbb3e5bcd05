// The hook that attaches managed memory to a stream.
#include <array>

#include "runtime/hooks/streams/ordered.h"

namespace longhaul::runtime::hooks {
namespace {

// Returns whether the driver is sure to accept the call, so that it can be held.
bool is_valid_attachment(CUstream stream, CUdeviceptr address, std::size_t bytes, unsigned flags) {
  const bool is_legacy = !stream || stream == CU_STREAM_LEGACY;
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST &&
      (flags != CU_MEM_ATTACH_SINGLE || is_legacy))
    return false;
  unsigned is_managed = 0;
  CUdeviceptr start = 0;
  std::size_t size = 0;
  std::array names = {CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                      CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, names.size()> values = {&is_managed, &start, &size};
  return api().cuPointerGetAttributes(names.size(), names.data(), values.data(), address) == CUDA_SUCCESS &&
         is_managed != 0 && start == address && (bytes == 0 || bytes == size);
}

template <bool PerThread>
CUresult attach_memory(CUstream handle, CUdeviceptr address, std::size_t bytes, unsigned flags) {
  CUstream named = named_stream(handle, PerThread);
  // The owner is described now, because another thread may issue the call.
  const Stream owner = Stream::describe(api(), handle, PerThread);
  const auto call = [=](CUstream in) {
    if (!owner.context || owner.capturing) return api().cuStreamAttachMemAsync(in, address, bytes, flags);
    return Runtime::instance().scheduler().attached_memory().attach(owner, in, address, bytes, flags);
  };
  return in_order(handle, PerThread, call, [&] {
    return is_valid_attachment(named, address, bytes, flags) ? Deferral::Hold : Deferral::Wait;
  });
}

}  // namespace

void* find_attachment_hook(std::string_view symbol) {
  static const std::array hooks = {LONGHAUL_EITHER_STREAM(cuStreamAttachMemAsync, _ptsz, attach_memory)};
  return find_hook_among(hooks, symbol);
}

}  // namespace longhaul::runtime::hooks
