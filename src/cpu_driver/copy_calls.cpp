// Copies and fills. Each returns as early as the driver's documentation allows, so that a missing
// synchronisation shows.
#include <optional>

#include "base/portable.h"
#include "cpu_driver/api.h"
#include "cpu_driver/driver.h"
#include "cpu_driver/memory.h"
#include "cpu_driver/stream.h"

namespace longhaul::cpu_driver {
namespace {

// The stream of an asynchronous call. A synchronous one has none, and uses the default stream.
using Asynchronous = std::optional<CUstream>;

bool is_empty(const Extent& extent) { return extent[0] == 0 || extent[1] == 0 || extent[2] == 0; }

// a * b + c.
std::size_t checked_offset(std::size_t a, std::size_t b, std::size_t c) {
  std::size_t result = 0;
  require(checked_multiply(a, b, &result) && checked_add(result, c, &result));
  return result;
}

// Memory that the driver knows must hold all of the rows.
Rows checked_rows(Rows rows, const Extent& extent, bool must_be_known) {
  if (is_empty(extent)) return rows;
  require(rows.start != 0 && (extent[1] == 1 || rows.row_pitch >= extent[0]));
  const std::size_t layer_bytes = checked_offset(extent[1] - 1, rows.row_pitch, extent[0]);
  require(extent[2] == 1 || rows.layer_pitch >= layer_bytes);
  const std::optional<interpreter::Region> region = the_driver().device().memory().find(rows.start);
  require(region || !must_be_known);
  if (region) {
    const std::size_t bytes = checked_offset(extent[2] - 1, rows.layer_pitch, layer_bytes);
    require(region->contains(rows.start, bytes) || the_driver().virtual_memory.is_mapped(rows.start, bytes));
    rows.storage = region->storage;
    rows.mirror_offset = region->mirror_offset;
  }
  return rows;
}

Rows side_of_copy(CUmemorytype type, const void* host, CUdeviceptr device, const Extent& origin,
                  std::size_t pitch, std::size_t height, const Extent& extent) {
  if (type == CU_MEMORYTYPE_ARRAY) unsupported("CUDA arrays");
  require(type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED);
  const Address base = type == CU_MEMORYTYPE_HOST ? interpreter::address_of(host) : device;
  const std::size_t layer_pitch = checked_offset(pitch, height, 0);
  const Address start =
      base + checked_offset(origin[2], layer_pitch, checked_offset(origin[1], pitch, origin[0]));
  return checked_rows({start, pitch, layer_pitch}, extent, type == CU_MEMORYTYPE_DEVICE);
}

// The program may reuse pageable memory as soon as the call returns.
void stage_source(Copy& copy) {
  const Extent& extent = copy.extent;
  auto buffer = std::make_shared<std::vector<std::byte>>(extent[0] * extent[1] * extent[2]);
  const Rows staged = {interpreter::address_of(buffer->data()), extent[0], extent[0] * extent[1], buffer};
  copy_rows({staged, copy.from, extent});
  copy.from = staged;
}

// The driver itself copies between host buffers, and its buffer for pageable memory is small.
bool copy_stalls(const Copy& copy) {
  constexpr std::size_t kStagingBytes = std::size_t{2} << 20;
  if (!the_driver().settings.stalls.copies) return false;
  if (is_host_memory(copy.to.start) && is_host_memory(copy.from.start)) return true;
  return residence_of(copy.from.start) == Residence::Pageable &&
         copy.extent[0] * copy.extent[1] * copy.extent[2] > kStagingBytes;
}

CUresult run_copy(Copy copy, Asynchronous asynchronous) {
  const StreamRef stream(asynchronous.value_or(nullptr));
  stream.context().check();
  if (is_empty(copy.extent)) return CUDA_SUCCESS;
  const Residence to = residence_of(copy.to.start), from = residence_of(copy.from.start);
  bool wait = !asynchronous && (to != Residence::Device || from != Residence::Device);
  if (asynchronous && stream->capture() == nullptr) {
    wait = to == Residence::Pageable || copy_stalls(copy);
    if (!wait && from == Residence::Pageable) stage_source(copy);
  }
  stream.enqueue(std::move(copy));
  if (wait) stream.synchronize();
  return CUDA_SUCCESS;
}

constexpr bool kDevice = true, kAnywhere = false;

CUresult copy_bytes(Address to, bool to_device, Address from, bool from_device, std::size_t bytes,
                    Asynchronous stream) {
  usable_context();
  const Extent extent = {bytes, 1, 1};
  return run_copy({checked_rows({to}, extent, to_device), checked_rows({from}, extent, from_device), extent},
                  stream);
}

CUresult copy_3d(const CUDA_MEMCPY3D* copy, Asynchronous stream) {
  require(copy != nullptr);
  return run_copy(make_copy(*copy), stream);
}

CUresult copy_2d(const CUDA_MEMCPY2D* flat, Asynchronous stream) {
  require(flat != nullptr);
  const CUDA_MEMCPY3D copy = {.srcXInBytes = flat->srcXInBytes,
                              .srcY = flat->srcY,
                              .srcMemoryType = flat->srcMemoryType,
                              .srcHost = flat->srcHost,
                              .srcDevice = flat->srcDevice,
                              .srcPitch = flat->srcPitch,
                              .dstXInBytes = flat->dstXInBytes,
                              .dstY = flat->dstY,
                              .dstMemoryType = flat->dstMemoryType,
                              .dstHost = flat->dstHost,
                              .dstDevice = flat->dstDevice,
                              .dstPitch = flat->dstPitch,
                              .WidthInBytes = flat->WidthInBytes,
                              .Height = flat->Height,
                              .Depth = 1};
  return copy_3d(&copy, stream);
}

template <class Value>
CUresult fill_2d(CUdeviceptr to, std::size_t pitch, Value value, std::size_t width, std::size_t height,
                 Asynchronous asynchronous) {
  Fill fill = make_fill({to, pitch, value, sizeof(Value), width, height});
  if (is_empty(fill.extent)) return CUDA_SUCCESS;
  const StreamRef stream(asynchronous.value_or(nullptr));
  stream.enqueue(std::move(fill));
  if (!asynchronous && residence_of(to) != Residence::Device) stream.synchronize();
  return CUDA_SUCCESS;
}

CUresult access_word(CUstream handle, CUdeviceptr address, std::uint32_t bytes, std::uint64_t value,
                     std::optional<CUstreamWaitValue_flags> awaited) {
  const StreamRef stream(handle);
  if (stream->capture() != nullptr) unsupported("a memory operation node in a graph");
  require(address % bytes == 0);
  stream.enqueue(WordAccess{checked_rows({address}, {bytes, 1, 1}, kDevice), bytes, value, awaited});
  return CUDA_SUCCESS;
}

}  // namespace

Copy make_copy(const CUDA_MEMCPY3D& copy) {
  usable_context();
  const Extent extent = {copy.WidthInBytes, copy.Height, copy.Depth};
  return {side_of_copy(copy.dstMemoryType, copy.dstHost, copy.dstDevice,
                       {copy.dstXInBytes, copy.dstY, copy.dstZ}, copy.dstPitch, copy.dstHeight, extent),
          side_of_copy(copy.srcMemoryType, copy.srcHost, copy.srcDevice,
                       {copy.srcXInBytes, copy.srcY, copy.srcZ}, copy.srcPitch, copy.srcHeight, extent),
          extent, std::make_shared<CUDA_MEMCPY3D>(copy)};
}

Fill make_fill(const CUDA_MEMSET_NODE_PARAMS& fill) {
  usable_context();
  const unsigned size = fill.elementSize;
  require((size == 1 || size == 2 || size == 4) && fill.dst % size == 0);
  require(fill.height <= 1 || fill.pitch % size == 0);
  const Extent extent = {checked_offset(fill.width, size, 0), fill.height, 1};
  return {checked_rows({fill.dst, fill.pitch}, extent, kDevice), extent, fill.value, size};
}

CUresult api::cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy_bytes(to, kAnywhere, from, kAnywhere, bytes, std::nullopt);
}
CUresult api::cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy_bytes(to, kAnywhere, from, kAnywhere, bytes, stream);
}
CUresult api::cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t bytes) {
  return copy_bytes(to, kDevice, interpreter::address_of(from), kAnywhere, bytes, std::nullopt);
}
CUresult api::cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return copy_bytes(to, kDevice, interpreter::address_of(from), kAnywhere, bytes, stream);
}
CUresult api::cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t bytes) {
  return copy_bytes(interpreter::address_of(to), kAnywhere, from, kDevice, bytes, std::nullopt);
}
CUresult api::cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy_bytes(interpreter::address_of(to), kAnywhere, from, kDevice, bytes, stream);
}
CUresult api::cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy_bytes(to, kDevice, from, kDevice, bytes, std::nullopt);
}
CUresult api::cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy_bytes(to, kDevice, from, kDevice, bytes, stream);
}
CUresult api::cuMemcpyPeer(CUdeviceptr to, CUcontext /*to_context*/, CUdeviceptr from,
                           CUcontext /*from_context*/, size_t bytes) {
  return api::cuMemcpyDtoD_v2(to, from, bytes);
}
CUresult api::cuMemcpyPeerAsync(CUdeviceptr to, CUcontext /*to_context*/, CUdeviceptr from,
                                CUcontext /*from_context*/, size_t bytes, CUstream stream) {
  return api::cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
}

CUresult api::cuMemcpy2D_v2(const CUDA_MEMCPY2D* copy) { return copy_2d(copy, std::nullopt); }
CUresult api::cuMemcpy2DUnaligned_v2(const CUDA_MEMCPY2D* copy) { return copy_2d(copy, std::nullopt); }
CUresult api::cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* copy, CUstream stream) { return copy_2d(copy, stream); }
CUresult api::cuMemcpy3D_v2(const CUDA_MEMCPY3D* copy) { return copy_3d(copy, std::nullopt); }
CUresult api::cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D* copy, CUstream stream) { return copy_3d(copy, stream); }

#define LONGHAUL_DEFINE_FILLS(bits, Value)                                                           \
  CUresult api::cuMemsetD##bits##_v2(CUdeviceptr to, Value value, size_t count) {                    \
    return fill_2d(to, 0, value, count, 1, std::nullopt);                                            \
  }                                                                                                  \
  CUresult api::cuMemsetD##bits##Async(CUdeviceptr to, Value value, size_t count, CUstream stream) { \
    return fill_2d(to, 0, value, count, 1, stream);                                                  \
  }                                                                                                  \
  CUresult api::cuMemsetD2D##bits##_v2(CUdeviceptr to, size_t pitch, Value value, size_t width,      \
                                       size_t height) {                                              \
    return fill_2d(to, pitch, value, width, height, std::nullopt);                                   \
  }                                                                                                  \
  CUresult api::cuMemsetD2D##bits##Async(CUdeviceptr to, size_t pitch, Value value, size_t width,    \
                                         size_t height, CUstream stream) {                           \
    return fill_2d(to, pitch, value, width, height, stream);                                         \
  }
LONGHAUL_DEFINE_FILLS(8, unsigned char)
LONGHAUL_DEFINE_FILLS(16, unsigned short)
LONGHAUL_DEFINE_FILLS(32, unsigned)
#undef LONGHAUL_DEFINE_FILLS

#define LONGHAUL_DEFINE_WORD_CALLS(suffix, Value)                                                            \
  CUresult api::cuStreamWaitValue##suffix(CUstream stream, CUdeviceptr word, Value value, unsigned flags) {  \
    require(flags <= CU_STREAM_WAIT_VALUE_NOR);                                                              \
    return access_word(stream, word, sizeof value, value, static_cast<CUstreamWaitValue_flags>(flags));      \
  }                                                                                                          \
  CUresult api::cuStreamWriteValue##suffix(CUstream stream, CUdeviceptr word, Value value, unsigned flags) { \
    require(flags <= CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER);                                               \
    return access_word(stream, word, sizeof value, value, std::nullopt);                                     \
  }
LONGHAUL_DEFINE_WORD_CALLS(32_v2, cuuint32_t)
LONGHAUL_DEFINE_WORD_CALLS(64_v2, cuuint64_t)
#undef LONGHAUL_DEFINE_WORD_CALLS

}  // namespace longhaul::cpu_driver
