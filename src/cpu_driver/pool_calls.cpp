// A memory pool keeps no memory that is not allocated, so all of a device's pools are one.
#include "cpu_driver/api.h"
#include "cpu_driver/driver.h"

namespace longhaul::cpu_driver {
namespace {

// A pool's handle is its device's number plus this.
constexpr std::uintptr_t kFirstPool = 0x9001;

void check_pool(CUmemoryPool pool) {
  const std::uintptr_t device = reinterpret_cast<std::uintptr_t>(pool) - kFirstPool;
  require(device < kFirstPool);
  gpu_at(static_cast<CUdevice>(device));
}

}  // namespace

CUresult api::cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  gpu_at(device);
  return answer(pool, reinterpret_cast<CUmemoryPool>(kFirstPool + static_cast<std::uintptr_t>(device)));
}

CUresult api::cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return api::cuDeviceGetDefaultMemPool(pool, device);
}

CUresult api::cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  require(properties != nullptr);
  if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) unsupported("a pool of host memory");
  return api::cuDeviceGetDefaultMemPool(pool, properties->location.id);
}

CUresult api::cuMemPoolDestroy(CUmemoryPool pool) {
  check_pool(pool);
  return CUDA_SUCCESS;
}

CUresult api::cuMemPoolTrimTo(CUmemoryPool pool, size_t /*bytes_to_keep*/) {
  check_pool(pool);
  return CUDA_SUCCESS;
}

// The attributes only allow the pool to keep or reuse memory, which it need not do.
CUresult api::cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute /*attribute*/, void* value) {
  check_pool(pool);
  require(value != nullptr);
  return CUDA_SUCCESS;
}

CUresult api::cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool,
                                      CUstream stream) {
  check_pool(pool);
  return api::cuMemAllocAsync(address, bytes, stream);
}

}  // namespace longhaul::cpu_driver
