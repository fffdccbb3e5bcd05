#include "cpu_cudart/copy_calls.h"

#include "cpu_cudart/driver_link.h"
#include "cpu_cudart/registry.h"

namespace longhaul::cpu_cudart {
namespace {

void check_direction(cudaMemcpyKind kind) {
  require(kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
}

// `with_host` is the direction in which the other end is the host's.
void* symbol_bytes(const void* symbol, std::size_t bytes, std::size_t offset, cudaMemcpyKind kind,
                   cudaMemcpyKind with_host) {
  require(kind == with_host || kind == cudaMemcpyDeviceToDevice || kind == cudaMemcpyDefault,
          cudaErrorInvalidMemcpyDirection);
  const DeviceVariable variable = variable_of(symbol);
  require(offset <= variable.bytes && bytes <= variable.bytes - offset);
  return pointer_to(variable.address + offset);
}

CUmemorytype type_of_end(cudaMemcpyKind kind, cudaMemcpyKind with_host) {
  if (kind == cudaMemcpyDefault) return CU_MEMORYTYPE_UNIFIED;
  return kind == with_host || kind == cudaMemcpyHostToHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

void* layer_of(const cudaPitchedPtr& pointer, std::size_t layer) {
  return pointer_to(device_address(pointer.ptr) + layer * pointer.pitch * pointer.ysize);
}

void check_devices(int first, int second) {
  for (int device : {first, second}) check(AFTER_INIT(cuDeviceGet, &device, device));
}

}  // namespace

cudaMemcpy3DParms one_layer(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                            std::size_t width, std::size_t height, cudaMemcpyKind kind) {
  return {.srcPtr = {const_cast<void*>(from), from_pitch, width, height},
          .dstPtr = {to, to_pitch, width, height},
          .extent = {width, height, 1},
          .kind = kind};
}

CUDA_MEMCPY3D driver_copy(const cudaMemcpy3DParms* copy) {
  require(copy != nullptr);
  if (copy->srcArray != nullptr || copy->dstArray != nullptr) unsupported("CUDA arrays");
  check_direction(copy->kind);
  require(copy->extent.width <= copy->srcPtr.pitch && copy->extent.width <= copy->dstPtr.pitch,
          cudaErrorInvalidPitchValue);
  return {.srcXInBytes = copy->srcPos.x,
          .srcY = copy->srcPos.y,
          .srcZ = copy->srcPos.z,
          .srcMemoryType = type_of_end(copy->kind, cudaMemcpyHostToDevice),
          .srcHost = copy->srcPtr.ptr,
          .srcDevice = device_address(copy->srcPtr.ptr),
          .srcPitch = copy->srcPtr.pitch,
          .srcHeight = copy->srcPtr.ysize,
          .dstXInBytes = copy->dstPos.x,
          .dstY = copy->dstPos.y,
          .dstZ = copy->dstPos.z,
          .dstMemoryType = type_of_end(copy->kind, cudaMemcpyDeviceToHost),
          .dstHost = copy->dstPtr.ptr,
          .dstDevice = device_address(copy->dstPtr.ptr),
          .dstPitch = copy->dstPtr.pitch,
          .dstHeight = copy->dstPtr.ysize,
          .WidthInBytes = copy->extent.width,
          .Height = copy->extent.height,
          .Depth = copy->extent.depth};
}

cudaError_t api::cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  check_direction(kind);
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return IN_CONTEXT(cuMemcpyHtoD_v2, device_address(to), from, bytes);
    case cudaMemcpyDeviceToHost:
      return IN_CONTEXT(cuMemcpyDtoH_v2, to, device_address(from), bytes);
    case cudaMemcpyDeviceToDevice:
      return IN_CONTEXT(cuMemcpyDtoD_v2, device_address(to), device_address(from), bytes);
    default:
      return IN_CONTEXT(cuMemcpy, device_address(to), device_address(from), bytes);
  }
}

cudaError_t api::cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                                 cudaStream_t stream) {
  check_direction(kind);
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return IN_CONTEXT(cuMemcpyHtoDAsync_v2, device_address(to), from, bytes, stream);
    case cudaMemcpyDeviceToHost:
      return IN_CONTEXT(cuMemcpyDtoHAsync_v2, to, device_address(from), bytes, stream);
    case cudaMemcpyDeviceToDevice:
      return IN_CONTEXT(cuMemcpyDtoDAsync_v2, device_address(to), device_address(from), bytes, stream);
    default:
      return IN_CONTEXT(cuMemcpyAsync, device_address(to), device_address(from), bytes, stream);
  }
}

cudaError_t api::cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device, size_t bytes) {
  check_devices(to_device, from_device);
  return api::cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToDevice);
}

cudaError_t api::cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t bytes,
                                     cudaStream_t stream) {
  check_devices(to_device, from_device);
  return api::cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream);
}

cudaError_t api::cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                                    cudaMemcpyKind kind) {
  return api::cudaMemcpy(symbol_bytes(symbol, bytes, offset, kind, cudaMemcpyHostToDevice), from, bytes,
                         kind);
}

cudaError_t api::cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset,
                                         cudaMemcpyKind kind, cudaStream_t stream) {
  return api::cudaMemcpyAsync(symbol_bytes(symbol, bytes, offset, kind, cudaMemcpyHostToDevice), from, bytes,
                              kind, stream);
}

cudaError_t api::cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                      cudaMemcpyKind kind) {
  return api::cudaMemcpy(to, symbol_bytes(symbol, bytes, offset, kind, cudaMemcpyDeviceToHost), bytes, kind);
}

cudaError_t api::cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset,
                                           cudaMemcpyKind kind, cudaStream_t stream) {
  return api::cudaMemcpyAsync(to, symbol_bytes(symbol, bytes, offset, kind, cudaMemcpyDeviceToHost), bytes,
                              kind, stream);
}

cudaError_t api::cudaMemcpy3D(const cudaMemcpy3DParms* copy) {
  const CUDA_MEMCPY3D translated = driver_copy(copy);
  return IN_CONTEXT(cuMemcpy3D_v2, &translated);
}

cudaError_t api::cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy, cudaStream_t stream) {
  const CUDA_MEMCPY3D translated = driver_copy(copy);
  return IN_CONTEXT(cuMemcpy3DAsync_v2, &translated, stream);
}

cudaError_t api::cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind) {
  const cudaMemcpy3DParms copy = one_layer(to, to_pitch, from, from_pitch, width, height, kind);
  return api::cudaMemcpy3D(&copy);
}

cudaError_t api::cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                                   size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  const cudaMemcpy3DParms copy = one_layer(to, to_pitch, from, from_pitch, width, height, kind);
  return api::cudaMemcpy3DAsync(&copy, stream);
}

cudaError_t api::cudaMemset(void* to, int value, size_t bytes) {
  return IN_CONTEXT(cuMemsetD8_v2, device_address(to), static_cast<unsigned char>(value), bytes);
}

cudaError_t api::cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return IN_CONTEXT(cuMemsetD8Async, device_address(to), static_cast<unsigned char>(value), bytes, stream);
}

cudaError_t api::cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return IN_CONTEXT(cuMemsetD2D8_v2, device_address(to), pitch, static_cast<unsigned char>(value), width,
                    height);
}

cudaError_t api::cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                                   cudaStream_t stream) {
  return IN_CONTEXT(cuMemsetD2D8Async, device_address(to), pitch, static_cast<unsigned char>(value), width,
                    height, stream);
}

cudaError_t api::cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent extent) {
  for (std::size_t layer = 0; layer < extent.depth; ++layer) {
    check(api::cudaMemset2D(layer_of(to, layer), to.pitch, value, extent.width, extent.height));
  }
  return cudaSuccess;
}

cudaError_t api::cudaMemset3DAsync(cudaPitchedPtr to, int value, cudaExtent extent, cudaStream_t stream) {
  for (std::size_t layer = 0; layer < extent.depth; ++layer) {
    check(api::cudaMemset2DAsync(layer_of(to, layer), to.pitch, value, extent.width, extent.height, stream));
  }
  return cudaSuccess;
}

}  // namespace longhaul::cpu_cudart
