#include <cstring>
#include <span>

#include "base/log.h"
#include "cpu_driver/api.h"
#include "cpu_driver/driver.h"
#include "cpu_driver/module.h"
#include "cpu_driver/stream.h"

namespace longhaul::cpu_driver {
namespace {

std::vector<std::byte> gather_parameters(const interpreter::KernelFacts& facts, void** pointers) {
  std::vector<std::byte> buffer(facts.parameter_bytes);
  for (const interpreter::KernelParameter& parameter : facts.parameters) {
    require(pointers != nullptr && *pointers != nullptr);
    std::memcpy(buffer.data() + parameter.offset, *pointers++, parameter.bytes);
  }
  return buffer;
}

std::vector<std::byte> unpack_parameters(const interpreter::KernelFacts& facts, void** extra) {
  const std::byte* buffer = nullptr;
  const std::size_t* bytes = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = static_cast<const std::byte*>(extra[1]);
    } else {
      require(extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE);
      bytes = static_cast<const std::size_t*>(extra[1]);
    }
  }
  const std::size_t given = buffer != nullptr && bytes != nullptr ? *bytes : 0;
  require(given <= facts.parameter_bytes, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  require(given == facts.parameter_bytes);
  return {buffer, buffer + given};
}

// A GPU's driver raises the stack limit for a kernel that has more local memory, and leaves it raised.
void grow_stack_for(const interpreter::KernelFacts& facts, const Context& context) {
  context.check();
  if (facts.local_bytes <= context.limits.at(CU_LIMIT_STACK_SIZE)) return;
  api::cuCtxSetLimit(CU_LIMIT_STACK_SIZE, facts.local_bytes);
}

CUresult enqueue_kernel(CUstream handle, KernelCall call) {
  const StreamRef stream(handle);
  require(the_driver().functions.at(call.function)->module->context_id == stream->context_id,
          CUDA_ERROR_INVALID_HANDLE);
  stream.enqueue(std::move(call));
  return CUDA_SUCCESS;
}

}  // namespace

bool read_launch_attributes(std::span<const CUlaunchAttribute> attributes) {
  bool cooperative = false;
  for (const CUlaunchAttribute& attribute : attributes) {
    switch (attribute.id) {
      case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
        cooperative = attribute.value.cooperative != 0;
        break;
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION: {
        const auto& cluster = attribute.value.clusterDim;
        if (cluster.x > 1 || cluster.y > 1 || cluster.z > 1) unsupported("thread block clusters");
        break;
      }
      case CU_LAUNCH_ATTRIBUTE_IGNORE:
      case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
      case CU_LAUNCH_ATTRIBUTE_PRIORITY:
      case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
      case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
      case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
        break;
      default:
        unsupported(fmt::format("launch attribute {}", static_cast<int>(attribute.id)));
    }
  }
  return cooperative;
}

KernelCall make_kernel_call(CUfunction handle, const Dim3& grid, const Dim3& block,
                            std::uint32_t dynamic_shared_bytes, void** parameters, void** extra) {
  Driver& driver = the_driver();
  const std::shared_ptr<Context> context = usable_context();
  const std::shared_ptr<Function> function = function_or_kernel(handle);
  const interpreter::KernelFacts& facts = function->code->facts();
  driver.scheduler.wait_for_loads(function->module->domain);
  grow_stack_for(facts, *context);
  require(parameters == nullptr || extra == nullptr);
  require(std::int64_t{dynamic_shared_bytes} <=
          attribute_of(*function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
  KernelCall call = {
      .module = function->module->code,
      .kernel = function->code,
      .function = driver.functions.of(*function),
      .library_kernel = function->origin != nullptr ? driver.kernels.of(*function->origin) : nullptr,
      .grid = grid,
      .block = block,
      .dynamic_shared_bytes = dynamic_shared_bytes,
      .stack_bytes = static_cast<std::uint32_t>(context->limits.at(CU_LIMIT_STACK_SIZE)),
      .parameters =
          extra != nullptr ? unpack_parameters(facts, extra) : gather_parameters(facts, parameters)};
  if (const auto fault = driver.device().check(*call.kernel, launch_of(call))) {
    log_debug("{}", fault->message());
    throw Failure{CUDA_ERROR_INVALID_VALUE};
  }
  // Decoded now, as a GPU's driver compiles now, so that neither the watchdog nor an event counts the time.
  call.kernel->program();
  return call;
}

void make_cooperative(KernelCall& call) {
  const std::uint64_t blocks = std::uint64_t{call.grid[0]} * call.grid[1] * call.grid[2];
  const std::uint32_t threads = call.block[0] * call.block[1] * call.block[2];
  require(blocks <= the_driver().device().resident_blocks(*call.kernel, threads, call.dynamic_shared_bytes),
          CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  call.cooperative = true;
}

CUresult api::cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                             unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                             CUstream stream, void** parameters, void** extra) {
  return enqueue_kernel(
      stream, make_kernel_call(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes,
                               parameters, extra));
}

CUresult api::cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                        unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                                        unsigned shared_bytes, CUstream stream, void** parameters) {
  KernelCall call = make_kernel_call(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
                                     shared_bytes, parameters, nullptr);
  make_cooperative(call);
  return enqueue_kernel(stream, std::move(call));
}

CUresult api::cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                               void** extra) {
  require(config != nullptr && (config->attrs != nullptr || config->numAttrs == 0));
  KernelCall call = make_kernel_call(function, {config->gridDimX, config->gridDimY, config->gridDimZ},
                                     {config->blockDimX, config->blockDimY, config->blockDimZ},
                                     config->sharedMemBytes, parameters, extra);
  if (read_launch_attributes({config->attrs, config->numAttrs})) make_cooperative(call);
  return enqueue_kernel(config->hStream, std::move(call));
}

}  // namespace longhaul::cpu_driver
