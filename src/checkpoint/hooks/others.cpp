// These hooks cover variables, attributes, textures, events, callbacks, synchronisation, and the release of
// modules and contexts.
#include <array>
#include <bit>

#include "checkpoint/hooks/wrappers.h"
#include "checkpoint/launches.h"
#include "runtime/runtime.h"

namespace longhaul::checkpoint::hooks {
namespace {

template <class Handle>
CUresult get_variable(const Pass& pass, CUdeviceptr* address, std::size_t* /*bytes*/, Handle module,
                      const char* name) {
  const CUresult result = pass();
  return result == CUDA_SUCCESS ? find_variable(session(), module, name, address) : result;
}

template <class Handle>
CUresult unload(const Pass& pass, Handle handle) {
  const Modules::Handle module = runtime::Runtime::instance().registry().find(handle);
  const CUresult result = pass();
  if (result != CUDA_SUCCESS) return result;
  DeviceState& device = session().device();
  CUdeviceptr variables = 0;
  if (const Session::Lock lock = session().lock(); module) variables = device.modules.forget(module);
  if (variables == 0) return result;
  // A module can be unloaded while no context is current. Its variables then stay allocated.
  Step step(session(), "an unload");
  if (!step) return result;
  step.add(device.heap.free(variables) ? variables : 0);
  return step.perform([&](std::string& /*answer*/) { return result; });
}

CUresult set_attribute(const Pass& pass, CUfunction function, CUfunction_attribute attribute, int value) {
  const CUresult result = pass();
  const bool is_hint = attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT ||
                       attribute == CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE;
  if (result != CUDA_SUCCESS || is_hint) return result;
  const auto identity = runtime::Runtime::instance().registry().identify(function);
  const Session::Lock lock = session().lock();
  if (identity) session().device().kernel_attributes[identity->name][attribute] = value;
  return result;
}

CUresult set_kernel_attribute(const Pass& pass, CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice /*device*/) {
  return set_attribute(pass, reinterpret_cast<CUfunction>(kernel), attribute, value);
}

CUresult release_context(const Pass& pass) {
  Session::Lock lock = session().lock();
  session().before_release();
  // The lock is kept, so that no checkpoint begins during the call. It is released if other threads may have
  // work running, because the call may wait a long time for that. The call also locks every graph, but a
  // session that is still covered has none.
  if (!session().is_covered() || session().is_in_step()) lock.unlock();
  const CUresult result = pass();
  if (!lock) lock.lock();
  session().after_release();
  return result;
}

// The driver numbers textures in order, so a restart should get the same handles.
CUresult create_texture(const Pass& pass, CUtexObject* texture, const CUDA_RESOURCE_DESC* resource,
                        const CUDA_TEXTURE_DESC* sampling, const CUDA_RESOURCE_VIEW_DESC* view) {
  if (!texture || !resource || !sampling) return pass();
  Step step(session(), "a new texture");
  if (!step) return step.bypass(pass);
  const auto& [linear, rows] = std::pair(resource->res.linear, resource->res.pitch2D);
  const bool is_linear = resource->resType == CU_RESOURCE_TYPE_LINEAR;
  if (view || (!is_linear && resource->resType != CU_RESOURCE_TYPE_PITCH2D) ||
      !Heap::kAddresses.contains(linear.devPtr)) {
    return step.bypass(pass, "a texture over anything but plain device memory");
  }
  step.add(linear.devPtr, linear.format, linear.numChannels, linear.sizeInBytes);
  if (!is_linear) step.add(rows.height, rows.pitchInBytes);
  step.add(sampling->addressMode[0], sampling->addressMode[1], sampling->filterMode, sampling->flags);
  for (const float part : sampling->borderColor) step.add(std::bit_cast<std::uint32_t>(part));
  return step.perform(
      [&](std::string& answer) {
        const CUresult result = pass();
        if (result == CUDA_SUCCESS) put_number(answer, *texture);
        return result;
      },
      [&](std::string_view answer) {
        if (pass() != CUDA_SUCCESS || *texture != WireReader(answer).number())
          session().refuse("the driver gave a texture another handle");
      });
}

CUresult record_event(const Pass& pass, CUevent event, CUstream stream) {
  Step step(session(), "an event", stream);
  if (!step) return step.bypass(pass);
  const auto record = [&](Duration elapsed, bool skipped) {
    session().device().events[event] = {elapsed, skipped};
    const CUresult result = pass();
    return result == CUDA_SUCCESS ? api().cuCtxSynchronize() : result;
  };
  return step.perform(
      [&](std::string& answer) {
        const Duration elapsed = session().elapsed();
        put_number(answer, static_cast<std::uint64_t>(elapsed.count()));
        return record(elapsed, false);
      },
      [&](std::string_view answer) { record(Duration(WireReader(answer).number()), true); });
}

CUresult record_event_with_flags(const Pass& pass, CUevent event, CUstream stream, unsigned /*flags*/) {
  return record_event(pass, event, stream);
}

CUresult time_events(const Pass& pass, float* milliseconds, CUevent start, CUevent end) {
  const auto measure = [&] {
    const CUresult result = pass();
    const Session::Lock lock = session().lock();
    auto& events = session().device().events;
    if (result == CUDA_SUCCESS && session().is_covered() && (events[start].skipped || events[end].skipped))
      *milliseconds =
          std::chrono::duration<float, std::milli>(events[end].elapsed - events[start].elapsed).count();
    return result;
  };
  Step step(session(), "a timing");
  if (!step) return step.bypass(pass);
  return step.perform(
      [&](std::string& answer) {
        const CUresult result = measure();
        if (result == CUDA_SUCCESS) put_number(answer, std::bit_cast<std::uint32_t>(*milliseconds));
        return result;
      },
      [&](std::string_view answer) {
        if (milliseconds)
          *milliseconds = std::bit_cast<float>(static_cast<std::uint32_t>(WireReader(answer).number()));
      });
}

// A callback is host code, so it runs again in a replay. It may wait for the thread that queued it, so this
// call does not wait for it. The next step does.
CUresult call_back(const Pass& pass) {
  Step step(session(), "a callback");
  if (!step) return step.bypass(pass);
  session().output().print_held();
  session().device().has_callback_pending = true;
  return pass();
}

CUresult create_stream(const Pass& pass) {
  const CUresult result = pass();
  const Session::Lock lock = session().lock();
  session().device().has_streams = true;
  return result;
}

CUresult wait(const Pass& pass) {
  const CUresult result = pass();
  const Session::Lock lock = session().lock();
  session().output().print_held();
  return result;
}

}  // namespace

std::span<const Wrapper> other_wrappers() {
  static const std::array wrappers = {
      LONGHAUL_WRAP(cuModuleGetGlobal_v2, get_variable<CUmodule>),
      LONGHAUL_WRAP(cuLibraryGetGlobal, get_variable<CUlibrary>),
      LONGHAUL_WRAP(cuModuleUnload, unload<CUmodule>),
      LONGHAUL_WRAP(cuLibraryUnload, unload<CUlibrary>),
      LONGHAUL_WRAP(cuFuncSetAttribute, set_attribute),
      LONGHAUL_WRAP(cuKernelSetAttribute, set_kernel_attribute),
      LONGHAUL_WRAP(cuCtxDestroy, release_context),
      LONGHAUL_WRAP(cuCtxDestroy_v2, release_context),
      LONGHAUL_WRAP(cuCtxDetach, release_context),
      LONGHAUL_WRAP(cuDevicePrimaryCtxRelease, release_context),
      LONGHAUL_WRAP(cuDevicePrimaryCtxRelease_v2, release_context),
      LONGHAUL_WRAP(cuDevicePrimaryCtxReset, release_context),
      LONGHAUL_WRAP(cuDevicePrimaryCtxReset_v2, release_context),
      LONGHAUL_WRAP(cuTexObjectCreate, create_texture),
      LONGHAUL_WRAP_STREAMS(cuEventRecord, record_event),
      LONGHAUL_WRAP_STREAMS(cuEventRecordWithFlags, record_event_with_flags),
      LONGHAUL_WRAP(cuEventElapsedTime, time_events),
      LONGHAUL_WRAP_STREAMS(cuLaunchHostFunc, call_back),
      LONGHAUL_WRAP_STREAMS(cuStreamAddCallback, call_back),
      LONGHAUL_WRAP(cuStreamCreate, create_stream),
      LONGHAUL_WRAP(cuStreamCreateWithPriority, create_stream),
      LONGHAUL_WRAP(cuCtxSynchronize, wait),
      LONGHAUL_WRAP_STREAMS(cuStreamSynchronize, wait),
      LONGHAUL_WRAP(cuEventSynchronize, wait),
#if CUDA_VERSION >= 12080
      LONGHAUL_WRAP(cuEventElapsedTime_v2, time_events),
#endif
#if CUDA_VERSION >= 13000
      LONGHAUL_WRAP(cuCtxSynchronize_v2, wait),
#endif
  };
  return wrappers;
}

}  // namespace longhaul::checkpoint::hooks
