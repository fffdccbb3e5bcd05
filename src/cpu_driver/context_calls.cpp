#include <algorithm>

#include "cpu_driver/api.h"
#include "cpu_driver/capture.h"
#include "cpu_driver/driver.h"
#include "cpu_driver/memory.h"
#include "cpu_driver/module.h"
#include "cpu_driver/stream.h"

namespace longhaul::cpu_driver {
namespace {

constexpr unsigned kContextApiVersion = 3020;

void activate(const std::shared_ptr<Context>& context) {
  const Settings& settings = the_driver().settings;
  *context = {
      .id = the_driver().new_id(), .active = true, .device = context->device, .flags = context->flags};
  if (settings.stalls.queues) context->queues = HardwareQueues(settings.hardware_queues);
  context->limits = {{CU_LIMIT_STACK_SIZE, 1024},
                     {CU_LIMIT_PRINTF_FIFO_SIZE, std::size_t{8} << 20},
                     {CU_LIMIT_MALLOC_HEAP_SIZE, std::size_t{8} << 20},
                     {CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT, 2048},
                     {CU_LIMIT_MAX_L2_FETCH_GRANULARITY, 64},
                     {CU_LIMIT_PERSISTING_L2_CACHE_SIZE, 0}};
  context->domain = std::make_shared<FaultDomain>();
  context->domain->device = context->device;
  context->domain->watchdog = gpu_at(context->device).settings.watchdog;
  context->legacy_stream = make_stream(context, CU_STREAM_DEFAULT, 0);
  the_driver().contexts.add(context);
}

// Everything that was made in the context goes with it.
void deactivate(Context& context) {
  if (!context.active) return;
  Driver& driver = the_driver();
  const std::uint64_t id = context.id;
  const std::shared_ptr<FaultDomain> domain = context.domain;
  context = {.device = context.device, .flags = context.flags};
  driver.scheduler.wait(domain);
  driver.engine.flush_output();

  std::erase_if(driver.captures, [&](const auto& capture) { return capture->context_id == id; });
  driver.streams.remove_if([&](const Stream& stream) { return stream.context_id == id; });
  driver.events.remove_if([&](const Event& event) { return event.context_id == id; });
  std::erase_if(driver.texture_contexts, [&](const auto& texture) {
    return texture.second == id && driver.device().destroy_texture(texture.first);
  });
  unload_modules_of(id);
  free_allocations_of(id);
}

void push_context(CUcontext context) {
  ThreadState& thread = this_thread();
  require(thread.context_depth < thread.context_stack.size(), CUDA_ERROR_OUT_OF_MEMORY);
  thread.context_stack[thread.context_depth++] = context;
}

std::shared_ptr<Context> named_or_current(CUcontext handle) {
  return handle != nullptr ? the_driver().contexts.at(handle) : current_context();
}

void check_context_flags(unsigned flags) { require((flags & ~unsigned{CU_CTX_FLAGS_MASK}) == 0); }

std::size_t& limit_of(Context& context, CUlimit limit) {
  const auto found = context.limits.find(limit);
  require(found != context.limits.end(), CUDA_ERROR_UNSUPPORTED_LIMIT);
  return found->second;
}

}  // namespace

void Context::check() const {
  require(active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  require(domain->error == CUDA_SUCCESS, domain->error);
}

CUcontext top_context() {
  const ThreadState& thread = this_thread();
  return thread.context_depth == 0 ? nullptr : thread.context_stack[thread.context_depth - 1];
}

std::shared_ptr<Context> current_context() {
  std::shared_ptr<Context> context = the_driver().contexts.find(top_context());
  require(top_context() != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  require(context != nullptr, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context;
}

std::shared_ptr<Context> usable_context() {
  std::shared_ptr<Context> context = current_context();
  context->check();
  return context;
}

void synchronize(Context& context) {
  if (context.active) the_driver().scheduler.wait(context.domain);
  the_driver().engine.flush_output();
  context.check();
}

CUresult api::cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  Gpu& gpu = gpu_at(device);
  require(context != nullptr);
  if (!gpu.primary->active) activate(gpu.primary);
  ++gpu.primary_holders;
  return answer(context, the_driver().contexts.of(*gpu.primary));
}

CUresult api::cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  Gpu& gpu = gpu_at(device);
  require(gpu.primary_holders > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (--gpu.primary_holders == 0) deactivate(*gpu.primary);
  return CUDA_SUCCESS;
}

CUresult api::cuDevicePrimaryCtxReset_v2(CUdevice device) {
  deactivate(*gpu_at(device).primary);
  return CUDA_SUCCESS;
}

CUresult api::cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) {
  check_context_flags(flags);
  gpu_at(device).primary->flags = flags;
  return CUDA_SUCCESS;
}

CUresult api::cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  answer(flags, gpu_at(device).primary->flags);
  return answer(active, gpu_at(device).primary->active);
}

CUresult api::cuDevicePrimaryCtxRelease(CUdevice device) { return api::cuDevicePrimaryCtxRelease_v2(device); }
CUresult api::cuDevicePrimaryCtxReset(CUdevice device) { return api::cuDevicePrimaryCtxReset_v2(device); }
CUresult api::cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  return api::cuDevicePrimaryCtxSetFlags_v2(device, flags);
}

CUresult api::cuCtxCreate_v2(CUcontext* handle, unsigned flags, CUdevice device) {
  gpu_at(device);
  check_context_flags(flags);
  require(handle != nullptr);
  const auto context = std::make_shared<Context>(Context{.device = device, .flags = flags});
  push_context(the_driver().contexts.of(*context));
  activate(context);
  return answer(handle, top_context());
}

CUresult api::cuCtxCreate_v3(CUcontext* handle, CUexecAffinityParam* /*affinities*/, int affinity_count,
                             unsigned flags, CUdevice device) {
  if (affinity_count != 0) unsupported("a context with execution affinity");
  return api::cuCtxCreate_v2(handle, flags, device);
}

CUresult api::cuCtxCreate_v4(CUcontext* handle, CUctxCreateParams* options, unsigned flags, CUdevice device) {
  if (options != nullptr && options->cigParams != nullptr) unsupported("a context shared with graphics");
  return api::cuCtxCreate_v3(handle, nullptr, options != nullptr ? options->numExecAffinityParams : 0, flags,
                             device);
}

CUresult api::cuCtxDestroy_v2(CUcontext handle) {
  Driver& driver = the_driver();
  const std::shared_ptr<Context> context = driver.contexts.at(handle);
  require(context != gpu_at(context->device).primary, CUDA_ERROR_INVALID_CONTEXT);
  driver.contexts.remove(handle);
  if (top_context() == handle) --this_thread().context_depth;
  deactivate(*context);
  return CUDA_SUCCESS;
}

// PyCUDA ends its context so. There is no cuCtxAttach here, so each reference is the last.
CUresult api::cuCtxDetach(CUcontext handle) {
  the_driver();
  require(top_context() == handle, CUDA_ERROR_INVALID_CONTEXT);
  return api::cuCtxDestroy_v2(handle);
}

CUresult api::cuCtxPushCurrent_v2(CUcontext context) {
  the_driver().contexts.at(context);
  push_context(context);
  return CUDA_SUCCESS;
}

CUresult api::cuCtxPopCurrent_v2(CUcontext* context) {
  the_driver();
  require(top_context() != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  answer_if_asked(context, top_context());
  --this_thread().context_depth;
  return CUDA_SUCCESS;
}

CUresult api::cuCtxSetCurrent(CUcontext context) {
  require(the_driver().contexts.find(context) != nullptr || context == nullptr, CUDA_ERROR_INVALID_CONTEXT);
  if (top_context() != nullptr) --this_thread().context_depth;
  if (context != nullptr) push_context(context);
  return CUDA_SUCCESS;
}

CUresult api::cuCtxGetCurrent(CUcontext* context) {
  the_driver();
  return answer(context, top_context());
}

CUresult api::cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  return answer(device, named_or_current(context)->device);
}

CUresult api::cuCtxGetDevice(CUdevice* device) { return api::cuCtxGetDevice_v2(device, nullptr); }

CUresult api::cuCtxGetId(CUcontext handle, unsigned long long* id) {
  const std::shared_ptr<Context> context = named_or_current(handle);
  require(context->active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return answer(id, context->id);
}

CUresult api::cuCtxGetApiVersion(CUcontext context, unsigned* version) {
  named_or_current(context);
  return answer(version, kContextApiVersion);
}

CUresult api::cuCtxGetFlags(unsigned* flags) { return answer(flags, current_context()->flags); }

CUresult api::cuCtxSetFlags(unsigned flags) {
  check_context_flags(flags);
  current_context()->flags = flags;
  return CUDA_SUCCESS;
}

CUresult api::cuCtxSynchronize_v2(CUcontext handle) {
  const std::shared_ptr<Context> context = named_or_current(handle);
  refuse_during_capture_in(*context);
  synchronize(*context);
  return CUDA_SUCCESS;
}

CUresult api::cuCtxSynchronize() { return api::cuCtxSynchronize_v2(nullptr); }

CUresult api::cuCtxGetLimit(size_t* value, CUlimit limit) {
  return answer(value, limit_of(*usable_context(), limit));
}

CUresult api::cuCtxSetLimit(CUlimit limit, size_t value) {
  interpreter::Device& device = the_driver().device();
  require(limit != CU_LIMIT_STACK_SIZE || value <= device.limits().local_bytes_per_thread);
  const std::shared_ptr<Context> context = usable_context();
  if (limit == CU_LIMIT_STACK_SIZE && value != limit_of(*context, limit)) {
    the_driver().scheduler.wait_to_load(context->domain);
  }
  limit_of(*context, limit) = value;
  if (limit == CU_LIMIT_MALLOC_HEAP_SIZE) device.memory().set_heap_limit(value);
  return CUDA_SUCCESS;
}

CUresult api::cuCtxGetCacheConfig(CUfunc_cache* config) {
  return answer(config, usable_context()->cache_config);
}

CUresult api::cuCtxSetCacheConfig(CUfunc_cache config) {
  usable_context()->cache_config = config;
  return CUDA_SUCCESS;
}

CUresult api::cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  current_context();
  answer_if_asked(least, 0);
  answer_if_asked(greatest, kGreatestPriority);
  return CUDA_SUCCESS;
}

}  // namespace longhaul::cpu_driver
