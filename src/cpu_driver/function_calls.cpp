// Questions about a CUfunction or a CUkernel, and their settings.
#include <algorithm>

#include "cpu_driver/api.h"
#include "cpu_driver/driver.h"
#include "cpu_driver/module.h"

namespace longhaul::cpu_driver {
namespace {

// Registers never limit occupancy here, and this is the most for which that holds on an H100.
constexpr int kReportedRegisters = 32;

int default_attribute(const interpreter::Kernel& kernel, CUfunction_attribute attribute) {
  const interpreter::KernelFacts& facts = kernel.facts();
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return static_cast<int>(facts.max_threads_per_block);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return static_cast<int>(facts.static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
      return static_cast<int>(facts.constant_bytes);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return static_cast<int>(facts.local_bytes);
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return kReportedRegisters;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
      return static_cast<int>(kernel.module().source().sm());
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return kComputeCapability;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return std::max(0, kDefaultSharedBytes - static_cast<int>(facts.static_shared_bytes));
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return CU_SHAREDMEM_CARVEOUT_DEFAULT;
    default:
      require(attribute < CU_FUNC_ATTRIBUTE_MAX);
      return 0;
  }
}

int attribute_in(const Attributes& set, const interpreter::Kernel& kernel, CUfunction_attribute attribute) {
  const auto found = set.find(attribute);
  return found != set.end() ? found->second : default_attribute(kernel, attribute);
}

CUresult set_attribute(Attributes& set, const interpreter::Kernel& kernel, CUfunction_attribute attribute,
                       int value) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      require(value >= 0 && kernel.facts().static_shared_bytes + static_cast<std::uint64_t>(value) <=
                                the_driver().device().limits().shared_bytes_per_block);
      break;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      require(value >= CU_SHAREDMEM_CARVEOUT_DEFAULT && value <= CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
      break;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
      if (value > 1) unsupported("thread block clusters");
      break;
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
    case CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
      break;
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
  set[attribute] = value;
  return CUDA_SUCCESS;
}

CUresult answer_parameter(const interpreter::Kernel& kernel, std::size_t index, size_t* offset,
                          size_t* bytes) {
  const std::vector<interpreter::KernelParameter>& parameters = kernel.facts().parameters;
  require(index < parameters.size());
  answer_if_asked(bytes, parameters[index].bytes);
  return answer(offset, parameters[index].offset);
}

int active_blocks(const Function& function, int threads, std::size_t dynamic_shared_bytes) {
  const auto most_shared = attribute_of(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  if (dynamic_shared_bytes > static_cast<std::size_t>(most_shared)) return 0;
  return static_cast<int>(the_driver().device().blocks_per_multiprocessor(
      *function.code, static_cast<std::uint32_t>(threads), dynamic_shared_bytes));
}

}  // namespace

int attribute_of(const Function& function, CUfunction_attribute attribute) {
  const bool inherited = function.origin != nullptr && !function.attributes.contains(attribute);
  return attribute_in(
      inherited ? function.origin->attributes[function.module->domain->device] : function.attributes,
      *function.code, attribute);
}

CUresult api::cuFuncGetName(const char** name, CUfunction function) {
  return answer(name, the_driver().functions.at(function)->code->name().c_str());
}

CUresult api::cuFuncGetModule(CUmodule* module, CUfunction function) {
  return answer(module, the_driver().modules.of(*the_driver().functions.at(function)->module));
}

CUresult api::cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* bytes) {
  return answer_parameter(*the_driver().functions.at(function)->code, index, offset, bytes);
}

CUresult api::cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return answer(value, attribute_of(*the_driver().functions.at(function), attribute));
}

CUresult api::cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  const std::shared_ptr<Function> function = the_driver().functions.at(handle);
  return set_attribute(function->attributes, *function->code, attribute, value);
}

CUresult api::cuFuncSetCacheConfig(CUfunction function, CUfunc_cache /*config*/) {
  the_driver().functions.at(function);
  return CUDA_SUCCESS;
}

// PyCUDA calls this before cuLaunchKernel, which ignores the shape. The launches that use it are unsupported.
CUresult api::cuFuncSetBlockShape(CUfunction function, int x, int y, int z) {
  the_driver().functions.at(function);
  require(x > 0 && y > 0 && z > 0);
  return CUDA_SUCCESS;
}

CUresult api::cuFuncIsLoaded(CUfunctionLoadingState* state, CUfunction function) {
  const bool loaded = the_driver().functions.at(function)->loaded;
  return answer(state, loaded ? CU_FUNCTION_LOADING_STATE_LOADED : CU_FUNCTION_LOADING_STATE_UNLOADED);
}

CUresult api::cuFuncLoad(CUfunction function) {
  load_function(*the_driver().functions.at(function));
  return CUDA_SUCCESS;
}

CUresult api::cuKernelGetName(const char** name, CUkernel kernel) {
  return answer(name, the_driver().kernels.at(kernel)->code->name().c_str());
}

CUresult api::cuKernelGetLibrary(CUlibrary* library, CUkernel kernel) {
  return answer(library, the_driver().libraries.of(*the_driver().kernels.at(kernel)->library));
}

CUresult api::cuKernelGetFunction(CUfunction* function, CUkernel handle) {
  the_driver().kernels.at(handle);
  return answer(function,
                the_driver().functions.of(*function_or_kernel(reinterpret_cast<CUfunction>(handle))));
}

CUresult api::cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t* offset, size_t* bytes) {
  return answer_parameter(*the_driver().kernels.at(kernel)->code, index, offset, bytes);
}

CUresult api::cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel handle,
                                   CUdevice device) {
  gpu_at(device);
  const std::shared_ptr<LibraryKernel> kernel = the_driver().kernels.at(handle);
  return answer(value, attribute_in(kernel->attributes[device], *kernel->code, attribute));
}

CUresult api::cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel handle,
                                   CUdevice device) {
  gpu_at(device);
  const std::shared_ptr<LibraryKernel> kernel = the_driver().kernels.at(handle);
  return set_attribute(kernel->attributes[device], *kernel->code, attribute, value);
}

CUresult api::cuKernelSetCacheConfig(CUkernel kernel, CUfunc_cache /*config*/, CUdevice device) {
  gpu_at(device);
  the_driver().kernels.at(kernel);
  return CUDA_SUCCESS;
}

CUresult api::cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                          size_t dynamic_shared_bytes) {
  require(threads > 0);
  return answer(blocks, active_blocks(*function_or_kernel(function), threads, dynamic_shared_bytes));
}

CUresult api::cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction function,
                                                                   int threads, size_t dynamic_shared_bytes,
                                                                   unsigned /*flags*/) {
  return api::cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, dynamic_shared_bytes);
}

CUresult api::cuOccupancyMaxPotentialBlockSize(int* grid, int* block, CUfunction handle,
                                               CUoccupancyB2DSize shared_for_block,
                                               size_t dynamic_shared_bytes, int block_limit) {
  constexpr int kWarp = interpreter::kWarpSize;
  const std::shared_ptr<Function> function = function_or_kernel(handle);
  require(block_limit >= 0);
  int limit = attribute_of(*function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  if (block_limit != 0) limit = std::min(limit, block_limit);
  int best_threads = 0, best_blocks = 0;
  for (int threads = limit; threads > 0; threads = (threads - 1) / kWarp * kWarp) {
    const int blocks = active_blocks(*function, threads,
                                     shared_for_block ? shared_for_block(threads) : dynamic_shared_bytes);
    if (blocks * threads <= best_blocks * best_threads) continue;
    best_threads = threads;
    best_blocks = blocks;
  }
  answer(grid, best_blocks * static_cast<int>(the_driver().device().limits().multiprocessors));
  return answer(block, best_threads);
}

CUresult api::cuOccupancyMaxPotentialBlockSizeWithFlags(int* grid, int* block, CUfunction function,
                                                        CUoccupancyB2DSize shared_for_block,
                                                        size_t dynamic_shared_bytes, int block_limit,
                                                        unsigned /*flags*/) {
  return api::cuOccupancyMaxPotentialBlockSize(grid, block, function, shared_for_block, dynamic_shared_bytes,
                                               block_limit);
}

}  // namespace longhaul::cpu_driver
