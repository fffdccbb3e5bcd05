#include <type_traits>

#include "cpu_cudart/driver_link.h"
#include "cpu_cudart/registry.h"

namespace longhaul::cpu_cudart {
namespace {

// The properties that are left zero are those of features that the CPU device lacks.
void read_properties(cudaDeviceProp& all, int device) {
  const auto read = [device](auto& field, cudaDeviceAttr attribute) {
    int value = 0;
    check(api::cudaDeviceGetAttribute(&value, attribute, device));
    field = static_cast<std::remove_reference_t<decltype(field)>>(value);
  };
  read(all.major, cudaDevAttrComputeCapabilityMajor);
  read(all.minor, cudaDevAttrComputeCapabilityMinor);
  read(all.multiProcessorCount, cudaDevAttrMultiProcessorCount);
  read(all.pciBusID, cudaDevAttrPciBusId);
  read(all.warpSize, cudaDevAttrWarpSize);
  read(all.maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock);
  read(all.maxThreadsDim[0], cudaDevAttrMaxBlockDimX);
  read(all.maxThreadsDim[1], cudaDevAttrMaxBlockDimY);
  read(all.maxThreadsDim[2], cudaDevAttrMaxBlockDimZ);
  read(all.maxGridSize[0], cudaDevAttrMaxGridDimX);
  read(all.maxGridSize[1], cudaDevAttrMaxGridDimY);
  read(all.maxGridSize[2], cudaDevAttrMaxGridDimZ);
  read(all.maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor);
  read(all.maxBlocksPerMultiProcessor, cudaDevAttrMaxBlocksPerMultiprocessor);
  read(all.sharedMemPerBlock, cudaDevAttrMaxSharedMemoryPerBlock);
  read(all.sharedMemPerBlockOptin, cudaDevAttrMaxSharedMemoryPerBlockOptin);
  read(all.sharedMemPerMultiprocessor, cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  read(all.reservedSharedMemPerBlock, cudaDevAttrReservedSharedMemoryPerBlock);
  read(all.regsPerBlock, cudaDevAttrMaxRegistersPerBlock);
  read(all.regsPerMultiprocessor, cudaDevAttrMaxRegistersPerMultiprocessor);
  read(all.totalConstMem, cudaDevAttrTotalConstantMemory);
  read(all.memPitch, cudaDevAttrMaxPitch);
  read(all.memoryBusWidth, cudaDevAttrGlobalMemoryBusWidth);
  read(all.l2CacheSize, cudaDevAttrL2CacheSize);
  read(all.textureAlignment, cudaDevAttrTextureAlignment);
  read(all.texturePitchAlignment, cudaDevAttrTexturePitchAlignment);
  read(all.maxTexture2DLinear[0], cudaDevAttrMaxTexture2DLinearWidth);
  read(all.maxTexture2DLinear[1], cudaDevAttrMaxTexture2DLinearHeight);
  read(all.maxTexture2DLinear[2], cudaDevAttrMaxTexture2DLinearPitch);
  read(all.asyncEngineCount, cudaDevAttrAsyncEngineCount);
  read(all.concurrentKernels, cudaDevAttrConcurrentKernels);
  read(all.streamPrioritiesSupported, cudaDevAttrStreamPrioritiesSupported);
  read(all.computePreemptionSupported, cudaDevAttrComputePreemptionSupported);
  read(all.cooperativeLaunch, cudaDevAttrCooperativeLaunch);
  read(all.globalL1CacheSupported, cudaDevAttrGlobalL1CacheSupported);
  read(all.localL1CacheSupported, cudaDevAttrLocalL1CacheSupported);
  read(all.unifiedAddressing, cudaDevAttrUnifiedAddressing);
  read(all.canMapHostMemory, cudaDevAttrCanMapHostMemory);
  read(all.hostRegisterSupported, cudaDevAttrHostRegisterSupported);
  read(all.canUseHostPointerForRegisteredMem, cudaDevAttrCanUseHostPointerForRegisteredMem);
  read(all.managedMemory, cudaDevAttrManagedMemory);
  read(all.concurrentManagedAccess, cudaDevAttrConcurrentManagedAccess);
  read(all.memoryPoolsSupported, cudaDevAttrMemoryPoolsSupported);
}

}  // namespace

cudaError_t api::cudaDriverGetVersion(int* version) { return DRIVER_CALL(cuDriverGetVersion, version); }

cudaError_t api::cudaRuntimeGetVersion(int* version) {
  require(version != nullptr);
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t api::cudaGetDeviceCount(int* count) { return AFTER_INIT(cuDeviceGetCount, count); }

cudaError_t api::cudaGetDevice(int* device) { return AFTER_INIT(cuDeviceGet, device, current_device()); }

cudaError_t api::cudaChooseDevice(int* device, const cudaDeviceProp* /*wanted*/) {
  return api::cudaGetDevice(device);
}

cudaError_t api::cudaSetDevice(int device) {
  use_primary_context(device);
  return cudaSuccess;
}

cudaError_t api::cudaSetDeviceFlags(unsigned flags) {
  return AFTER_INIT(cuDevicePrimaryCtxSetFlags_v2, current_device(), flags);
}

cudaError_t api::cudaGetDeviceFlags(unsigned* flags) { return IN_CONTEXT(cuCtxGetFlags, flags); }

cudaError_t api::cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return AFTER_INIT(cuDeviceGetAttribute, value, static_cast<CUdevice_attribute>(attribute), device);
}

cudaError_t api::cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  require(properties != nullptr);
  *properties = {};
  check(AFTER_INIT(cuDeviceGetName, properties->name, sizeof properties->name, device));
  check(DRIVER_CALL(cuDeviceGetUuid_v2, &properties->uuid, device));
  check(DRIVER_CALL(cuDeviceTotalMem_v2, &properties->totalGlobalMem, device));
  read_properties(*properties, device);
  return cudaSuccess;
}

cudaError_t api::cudaDeviceGetPCIBusId(char* id, int bytes, int device) {
  return AFTER_INIT(cuDeviceGetPCIBusId, id, bytes, device);
}

cudaError_t api::cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return AFTER_INIT(cuDeviceCanAccessPeer, can, device, peer);
}

cudaError_t api::cudaDeviceSynchronize() { return IN_CONTEXT(cuCtxSynchronize); }

cudaError_t api::cudaDeviceReset() {
  reset_primary_context();
  this_thread().last_error = cudaSuccess;
  rebind_managed_variables();
  return cudaSuccess;
}

cudaError_t api::cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return IN_CONTEXT(cuCtxSetLimit, static_cast<CUlimit>(limit), value);
}

cudaError_t api::cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return IN_CONTEXT(cuCtxGetLimit, value, static_cast<CUlimit>(limit));
}

cudaError_t api::cudaDeviceSetCacheConfig(cudaFuncCache config) {
  return IN_CONTEXT(cuCtxSetCacheConfig, static_cast<CUfunc_cache>(config));
}

cudaError_t api::cudaDeviceGetCacheConfig(cudaFuncCache* config) {
  return IN_CONTEXT(cuCtxGetCacheConfig, reinterpret_cast<CUfunc_cache*>(config));
}

cudaError_t api::cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return IN_CONTEXT(cuCtxGetStreamPriorityRange, least, greatest);
}

// With no profiler attached these do nothing on a GPU either.
cudaError_t api::cudaProfilerStart() { return cudaSuccess; }
cudaError_t api::cudaProfilerStop() { return cudaSuccess; }

cudaError_t api::cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                                  unsigned long long flags,
                                                  cudaDriverEntryPointQueryResult* status) {
  if (flags == cudaEnableDefault && this_thread().per_thread_call) flags = cudaEnablePerThreadDefaultStream;
  return DRIVER_CALL(cuGetProcAddress_v2, name, function, static_cast<int>(version), flags,
                     reinterpret_cast<CUdriverProcAddressQueryResult*>(status));
}

cudaError_t api::cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                         cudaDriverEntryPointQueryResult* status) {
  return api::cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, status);
}

}  // namespace longhaul::cpu_cudart
