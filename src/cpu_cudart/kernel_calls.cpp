// Launches, and questions about kernels.
#include <array>
#include <climits>
#include <cstdint>
#include <type_traits>

#include "cpu_cudart/driver_link.h"
#include "cpu_cudart/registry.h"

namespace longhaul::cpu_cudart {
namespace {

struct CallConfiguration {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};

// A stack, because a launch's arguments may themselves launch. It has no destructor, so that exit handlers
// can still use it.
thread_local std::array<CallConfiguration, 64> call_configurations;
thread_local std::size_t call_depth = 0;

bool fits(dim3 shape, cudaDeviceAttr x_limit, cudaDeviceAttr y_limit, cudaDeviceAttr z_limit) {
  const auto within = [](unsigned length, cudaDeviceAttr attribute) {
    int limit = 0;
    check(api::cudaDeviceGetAttribute(&limit, attribute, 0));
    return length >= 1 && length <= static_cast<unsigned>(limit);
  };
  return within(shape.x, x_limit) && within(shape.y, y_limit) && within(shape.z, z_limit);
}

// The runtime has codes of its own for two of the ways in which a launch is refused.
cudaError_t launch_status(cudaError_t status, const void* function, dim3 grid, dim3 block) {
  if (status == cudaErrorInvalidResourceHandle) function_of(function);
  if (status != cudaErrorInvalidValue) return status;
  int most_threads = 0;
  check(api::cudaDeviceGetAttribute(&most_threads, cudaDevAttrMaxThreadsPerBlock, 0));
  const bool possible =
      fits(grid, cudaDevAttrMaxGridDimX, cudaDevAttrMaxGridDimY, cudaDevAttrMaxGridDimZ) &&
      fits(block, cudaDevAttrMaxBlockDimX, cudaDevAttrMaxBlockDimY, cudaDevAttrMaxBlockDimZ) &&
      block.x * block.y * block.z <= static_cast<unsigned>(most_threads);
  return possible ? status : cudaErrorInvalidConfiguration;
}

CUfunction launchable(const void* function) { return reinterpret_cast<CUfunction>(kernel_of(function)); }

unsigned narrow_shared_bytes(std::size_t bytes) {
  require(bytes <= UINT_MAX);
  return static_cast<unsigned>(bytes);
}

}  // namespace

cudaError_t api::cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                                  size_t shared_bytes, cudaStream_t stream) {
  return launch_status(
      IN_CONTEXT(cuLaunchKernel, launchable(function), grid.x, grid.y, grid.z, block.x, block.y, block.z,
                 narrow_shared_bytes(shared_bytes), stream, arguments, nullptr),
      function, grid, block);
}

cudaError_t api::cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                                             size_t shared_bytes, cudaStream_t stream) {
  return launch_status(
      IN_CONTEXT(cuLaunchCooperativeKernel, launchable(function), grid.x, grid.y, grid.z, block.x, block.y,
                 block.z, narrow_shared_bytes(shared_bytes), stream, arguments),
      function, grid, block);
}

cudaError_t api::cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                     void** arguments) {
  static_assert(sizeof(cudaLaunchAttribute) == sizeof(CUlaunchAttribute));
  require(config != nullptr);
  const dim3 grid = config->gridDim, block = config->blockDim;
  const CUlaunchConfig translated = {grid.x,
                                     grid.y,
                                     grid.z,
                                     block.x,
                                     block.y,
                                     block.z,
                                     narrow_shared_bytes(config->dynamicSmemBytes),
                                     config->stream,
                                     reinterpret_cast<CUlaunchAttribute*>(config->attrs),
                                     config->numAttrs};
  return launch_status(IN_CONTEXT(cuLaunchKernelEx, &translated, launchable(function), arguments, nullptr),
                       function, grid, block);
}

cudaError_t api::cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  require(kernel != nullptr);
  function_of(function);
  *kernel = kernel_of(function);
  return cudaSuccess;
}

cudaError_t api::cudaGetFuncBySymbol(cudaFunction_t* result, const void* function) {
  require(result != nullptr);
  *result = function_of(function);
  return cudaSuccess;
}

cudaError_t api::cudaFuncGetAttributes(cudaFuncAttributes* all, const void* function) {
  require(all != nullptr);
  CUfunction handle = function_of(function);
  const auto read = [handle](auto& field, CUfunction_attribute attribute) {
    int value = 0;
    check(DRIVER_CALL(cuFuncGetAttribute, &value, attribute, handle));
    field = static_cast<std::remove_reference_t<decltype(field)>>(value);
  };
  *all = {};
  read(all->sharedSizeBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  read(all->constSizeBytes, CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES);
  read(all->localSizeBytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  read(all->maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  read(all->numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS);
  read(all->ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION);
  read(all->binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  read(all->maxDynamicSharedSizeBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  read(all->preferredShmemCarveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
  return cudaSuccess;
}

cudaError_t api::cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return IN_CONTEXT(cuFuncSetAttribute, function_of(function), static_cast<CUfunction_attribute>(attribute),
                    value);
}

cudaError_t api::cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute, int value,
                                                 int device) {
  return AFTER_INIT(cuKernelSetAttribute, static_cast<CUfunction_attribute>(attribute), value, kernel,
                    device);
}

cudaError_t api::cudaFuncSetCacheConfig(const void* function, cudaFuncCache config) {
  return IN_CONTEXT(cuFuncSetCacheConfig, function_of(function), static_cast<CUfunc_cache>(config));
}

cudaError_t api::cudaFuncGetName(const char** name, const void* function) {
  return IN_CONTEXT(cuFuncGetName, name, function_of(function));
}

cudaError_t api::cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset, size_t* bytes) {
  return IN_CONTEXT(cuFuncGetParamInfo, function_of(function), index, offset, bytes);
}

cudaError_t api::cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* function,
                                                                        int threads, size_t shared_bytes,
                                                                        unsigned flags) {
  return IN_CONTEXT(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, blocks, function_of(function),
                    threads, shared_bytes, flags);
}

cudaError_t api::cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function, int threads,
                                                               size_t shared_bytes) {
  return api::cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, shared_bytes,
                                                                     0);
}

cudaError_t api::cudaLibraryLoadData(cudaLibrary_t* library, const void* image, cudaJitOption* options,
                                     void** values, unsigned count, cudaLibraryOption* library_options,
                                     void** library_values, unsigned library_count) {
  return AFTER_INIT(cuLibraryLoadData, library, image, reinterpret_cast<CUjit_option*>(options), values,
                    count, reinterpret_cast<CUlibraryOption*>(library_options), library_values,
                    library_count);
}

cudaError_t api::cudaLibraryUnload(cudaLibrary_t library) { return AFTER_INIT(cuLibraryUnload, library); }

cudaError_t api::cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  return AFTER_INIT(cuLibraryGetKernel, kernel, library, name);
}

cudaError_t api::cudaLibraryGetGlobal(void** pointer, size_t* bytes, cudaLibrary_t library,
                                      const char* name) {
  return IN_CONTEXT(cuLibraryGetGlobal, as_device_address(pointer), bytes, library, name);
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): what `<<<...>>>` compiles to.

LONGHAUL_EXPORTED unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                                       cudaStream_t stream) {
  if (call_depth == call_configurations.size()) return end_call(cudaErrorMemoryAllocation);
  call_configurations[call_depth++] = {grid, block, shared_bytes, stream};
  return cudaSuccess;
}

LONGHAUL_EXPORTED cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                                         void* stream) {
  if (call_depth == 0) return end_call(cudaErrorMissingConfiguration);
  const CallConfiguration& configuration = call_configurations[--call_depth];
  *grid = configuration.grid;
  *block = configuration.block;
  *shared_bytes = configuration.shared_bytes;
  *static_cast<cudaStream_t*>(stream) = configuration.stream;
  return cudaSuccess;
}

LONGHAUL_EXPORTED cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                                                 size_t shared_bytes, cudaStream_t stream) {
  return guarded(false,
                 [&] { return api::cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream); });
}

LONGHAUL_EXPORTED cudaError_t __cudaLaunchKernel_ptsz(cudaKernel_t kernel, dim3 grid, dim3 block,
                                                      void** arguments, size_t shared_bytes,
                                                      cudaStream_t stream) {
  return guarded(true,
                 [&] { return api::cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream); });
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

}  // namespace longhaul::cpu_cudart
