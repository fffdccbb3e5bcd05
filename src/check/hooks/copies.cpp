// Copies to the host, in all of their forms.
#include <array>

#include "check/hooks/device_memory.h"
#include "check/hooks/wrappers.h"

namespace longhaul::check::hooks {
namespace {

struct Transfer {
  Memory from = Memory::Device;
  Memory into = Memory::Device;
  Destination to;

  bool is_result() const {
    return (from == Memory::Device || from == Memory::Managed) &&
           (into == Memory::Pageable || into == Memory::Pinned) && to.bytes() > 0;
  }
};

CUdeviceptr as_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

template <class Copy>
Transfer transfer_of(const Copy& copy) {
  const auto address = [](CUmemorytype type, const void* host, CUdeviceptr device) {
    return type == CU_MEMORYTYPE_HOST ? as_address(host) : device;
  };
  Destination to = {.start = address(copy.dstMemoryType, copy.dstHost, copy.dstDevice),
                    .width = copy.WidthInBytes,
                    .rows = copy.Height,
                    .pitch = copy.dstPitch};
  to.start += (copy.dstY * to.pitch) + copy.dstXInBytes;
  if constexpr (requires { copy.Depth; }) {
    to.layers = copy.Depth;
    to.layer_pitch = to.pitch * copy.dstHeight;
    to.start += copy.dstZ * to.layer_pitch;
  }
  Transfer transfer = {.to = to};
  if (copy.srcMemoryType != CU_MEMORYTYPE_ARRAY)
    transfer.from = kind_at(address(copy.srcMemoryType, copy.srcHost, copy.srcDevice));
  if (copy.dstMemoryType != CU_MEMORYTYPE_ARRAY) transfer.into = kind_at(to.start);
  return transfer;
}

void note_queued(const Transfer& transfer, const runtime::Stream& stream) {
  if (transfer.is_result()) recorder().on_copy_queued(transfer.to, transfer.into == Memory::Pinned, stream);
  if (transfer.into == Memory::Managed) recorder().on_copy_to_managed(transfer.to.start, stream);
}

CUresult observe_copy(const Pass& pass, NullStream null, OptionalStream handle, const Transfer& transfer) {
  const auto stream = running_stream(null, handle);
  if (!stream) return pass();
  if (!transfer.is_result() || (handle && transfer.into == Memory::Pinned)) {
    const CUresult result = pass();
    if (result == CUDA_SUCCESS) note_queued(transfer, *stream);
    return result;
  }
  // CUDA lets an asynchronous copy to pageable memory wait, and nearly always it does. So programs read and
  // free that memory without a wait of their own, and it has to be hashed now.
  const auto copy_and_wait = [&] {
    const CUresult result = pass();
    return result == CUDA_SUCCESS && handle ? api().cuStreamSynchronize(stream->handle) : result;
  };
  const CUresult result = waiting(std::cref(copy_and_wait), all_before(*stream));
  if (result == CUDA_SUCCESS) recorder().on_copied(transfer.to, *stream);
  return result;
}

CUresult copy_anywhere(const Pass& pass, NullStream null, CUdeviceptr to, CUdeviceptr from, std::size_t bytes,
                       OptionalStream stream) {
  return observe_copy(pass, null, stream, {kind_at(from), kind_at(to), {to, bytes}});
}

CUresult copy_from_device(const Pass& pass, NullStream null, void* to, CUdeviceptr /*from*/,
                          std::size_t bytes, OptionalStream stream) {
  return observe_copy(pass, null, stream, {Memory::Device, kind_at(as_address(to)), {as_address(to), bytes}});
}

CUresult copy_from_array(const Pass& pass, NullStream null, void* to, CUarray /*from*/,
                         std::size_t /*offset*/, std::size_t bytes, OptionalStream stream) {
  return copy_from_device(pass, null, to, 0, bytes, stream);
}

template <class Copy>
CUresult copy_box(const Pass& pass, NullStream null, const Copy* copy, OptionalStream stream) {
  return copy ? observe_copy(pass, null, stream, transfer_of(*copy)) : pass();
}

#if CUDA_VERSION >= 13000
CUresult copy_batch(const Pass& pass, NullStream null, CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes,
                    std::size_t count, CUmemcpyAttributes* /*attributes*/, std::size_t* /*places*/,
                    std::size_t /*attribute_count*/, CUstream handle) {
  const auto stream = running_stream(null, handle);
  const CUresult result = pass();
  for (std::size_t i = 0; stream && result == CUDA_SUCCESS && i < count; ++i)
    note_queued({kind_at(from[i]), kind_at(to[i]), {to[i], sizes[i]}}, *stream);
  return result;
}
#endif

}  // namespace

void note_copy_node(const CUDA_MEMCPY3D& copy, const runtime::Stream& stream) {
  note_queued(transfer_of(copy), stream);
}

std::span<const Wrapper> copy_wrappers() {
  static const std::array wrappers = {
      LONGHAUL_WRAP_PAIR(cuMemcpy, cuMemcpyAsync, copy_anywhere),
      LONGHAUL_WRAP_PAIR(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, copy_anywhere),
      LONGHAUL_WRAP_PAIR(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, copy_from_device),
      LONGHAUL_WRAP_PAIR(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2, copy_from_array),
      LONGHAUL_WRAP_PAIR(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, copy_box<CUDA_MEMCPY2D>),
      LONGHAUL_WRAP(cuMemcpy2DUnaligned_v2, copy_box<CUDA_MEMCPY2D>),
      LONGHAUL_WRAP(cuMemcpy2DUnaligned_v2_ptds, copy_box<CUDA_MEMCPY2D>),
      LONGHAUL_WRAP_PAIR(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, copy_box<CUDA_MEMCPY3D>),
      LONGHAUL_WRAP_PAIR(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, copy_box<CUDA_MEMCPY3D_PEER>),
#if CUDA_VERSION >= 13000
      LONGHAUL_WRAP_STREAMS(cuMemcpyBatchAsync_v2, copy_batch),
#endif
  };
  return wrappers;
}

}  // namespace longhaul::check::hooks
