// What the device says about itself: an H100 with few multiprocessors, less the features that it lacks.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "base/log.h"
#include "cpu_driver/api.h"
#include "cpu_driver/driver.h"
#include "cpu_driver/environment.h"
#include "cpu_driver/gpu_identity.h"
#include "cpu_driver/memory.h"

namespace longhaul::cpu_driver {
namespace {

struct DeviceAttribute {
  CUdevice_attribute attribute;
  std::uint64_t value;
};

// Every other attribute is zero, which means "not supported".
int device_attribute(CUdevice_attribute wanted, const GpuSettings& gpu) {
  const interpreter::Limits& limits = the_driver().device().limits();
  const DeviceAttribute attributes[] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, kComputeCapability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, kComputeCapability % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, limits.multiprocessors},
      {CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, gpu.watchdog.count() != 0 ? 1U : 0U},
      {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, static_cast<std::uint64_t>(gpu.number)},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, interpreter::kWarpSize},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, limits.threads_per_block},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, limits.block[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, limits.block[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, limits.block[2]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, limits.grid[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, limits.grid[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, limits.grid[2]},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, limits.threads_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, limits.blocks_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, kDefaultSharedBytes},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, limits.shared_bytes_per_block},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, limits.shared_bytes_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK,
       limits.shared_bytes_per_multiprocessor - limits.shared_bytes_per_block},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
      {CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_PITCH, 0x7FFFFFFF},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'000'000},  // kHz: `%clock64` counts nanoseconds.
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1'000'000},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 64},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 1 << 20},
      {CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 2},
      {CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, kTextureAlignment},
      {CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT, kTexturePitchAlignment},
      {CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH, 1 << 28},
      {CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_WIDTH, 131072},
      {CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_HEIGHT, 65000},
      {CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_PITCH, 2097120},
      {CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT, 2},
      {CU_DEVICE_ATTRIBUTE_GPU_OVERLAP, 1},
      {CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS, 1},
      {CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_PREEMPTION_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 1},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_L1_CACHE_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_LOCAL_L1_CACHE_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
      {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
      {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1},
      {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 1},
      {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, the_driver().settings.exclusive_managed ? 0U : 1U},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1},
  };
  const DeviceAttribute* found = std::ranges::find(attributes, wanted, &DeviceAttribute::attribute);
  return found != std::end(attributes) ? static_cast<int>(found->value) : 0;
}

CUresult answer_text(char* buffer, int bytes, const char* text) {
  require(buffer != nullptr && bytes > 0);
  std::snprintf(buffer, static_cast<std::size_t>(bytes), "%s", text);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult api::cuDriverGetVersion(int* version) { return answer(version, driver_version()); }

// NVIDIA's own runtime and libraries reach the driver through tables that no document describes.
CUresult api::cuGetExportTable(const void** table, const CUuuid* /*id*/) {
  static std::once_flag said;
  std::call_once(said, [] {
    log_error(
        "this program uses NVIDIA's own CUDA runtime or libraries, which the CPU device cannot serve "
        "(cuGetExportTable); "
        "if it fails, {}, from CUDA {}",
        kRuntimeCure, CUDA_VERSION / 1000);
  });
  answer_if_asked(table, nullptr);
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult api::cuDeviceGetCount(int* count) { return answer(count, the_driver().gpus.size()); }

CUresult api::cuDeviceGet(CUdevice* device, int ordinal) {
  gpu_at(ordinal);
  return answer(device, ordinal);
}

CUresult api::cuDeviceGetName(char* name, int bytes, CUdevice device) {
  gpu_at(device);
  return answer_text(name, bytes, kDeviceName);
}

CUresult api::cuDeviceGetPCIBusId(char* id, int bytes, CUdevice device) {
  return answer_text(id, bytes, fmt::format("0000:{:02x}:00.0", gpu_at(device).settings.number).c_str());
}

CUresult api::cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return answer(uuid, uuid_of_gpu(gpu_at(device).settings.number));
}

CUresult api::cuDeviceGetUuid(CUuuid* uuid, CUdevice device) { return api::cuDeviceGetUuid_v2(uuid, device); }

CUresult api::cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
  gpu_at(device);
  return answer(bytes, gpu_capacity());
}

CUresult api::cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  require(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX);
  return answer(value, device_attribute(attribute, gpu_at(device).settings));
}

CUresult api::cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
  gpu_at(device);
  answer(major, kComputeCapability / 10);
  return answer(minor, kComputeCapability % 10);
}

CUresult api::cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  gpu_at(device);
  gpu_at(peer);
  return answer(can, 0);
}

CUresult api::cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return answer(mode, CU_MODULE_LAZY_LOADING);
}

}  // namespace longhaul::cpu_driver
