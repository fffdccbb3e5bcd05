// The hooks of synchronisation, capture, events and prefetches.
#include <atomic>

#include "runtime/device/stall_notice.h"
#include "runtime/hooks/releases.h"
#include "runtime/hooks/streams/ordered.h"

namespace longhaul::runtime::hooks {
namespace {

using driver::Driver;
using When = Scheduler::DirectCall::When;

// Returns the result of a synchronising call. The driver's own error comes first, and then any that longhaul
// has for the context.
CUresult once_ended(Runtime& runtime, CUcontext context, CUresult result) {
  return result == CUDA_SUCCESS ? runtime.scheduler().errors().take(context) : result;
}

// The streams of a green context belong to a context of their own, yet synchronising the primary context
// waits for them. So once there is one, cuCtxSynchronize waits for all jobs.
std::atomic<bool> has_green_contexts;

template <auto Real, class... Args>
CUresult create_green_context(Args... args) {
  has_green_contexts = true;
  return (api().*Real)(args...);
}

CUresult synchronize(CUcontext context, const OriginalCall& original) {
  return intercept(original, [&](Runtime& runtime) {
    if (!context) context = current_context();
    has_green_contexts ? runtime.scheduler().wait_for_all() : runtime.scheduler().wait_for(context);
    runtime.releases().collect();
    return once_ended(runtime, context, original());
  });
}

CUresult synchronize_current() { return synchronize(nullptr, api().cuCtxSynchronize); }

// Handles cuStreamSynchronize and cuStreamQuery. They add no work, so they take no DirectCall, which would
// hold up other threads' launches.
template <bool PerThread, auto Real>
CUresult await_stream(CUstream handle) {
  const auto original = [&] { return (api().*Real)(named_stream(handle, PerThread)); };
  return intercept(original, [&](Runtime& runtime) {
    const Stream stream = Stream::describe(api(), handle, PerThread);
    if (stream.capturing) return original();
    if (Real == &Driver::cuStreamSynchronize) {
      runtime.scheduler().wait_for(stream);
    } else if (runtime.scheduler().has_work_before(stream)) {
      return CUDA_ERROR_NOT_READY;
    }
    return once_ended(runtime, stream.context, original());
  });
}

CUresult destroy_stream(CUstream handle) {
  const auto original = [&] { return api().cuStreamDestroy_v2(handle); };
  return intercept(original, [&](Runtime& runtime) {
    if (!handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) return original();
    const Stream stream = Stream::describe(api(), handle, false);
    return stream.context ? runtime.scheduler().destroy_stream(stream) : original();
  });
}

template <auto Real, bool PerThread, class... Rest>
CUresult begin_capture(CUstream handle, Rest... rest) {
  const auto original = [&] { return (api().*Real)(handle, rest...); };
  return intercept(original, [&](Runtime& runtime) {
    const Stream stream = Stream::describe(api(), handle, PerThread);
    const CUresult moved = stream.capturing ? CUDA_SUCCESS : runtime.scheduler().move_to_stand_in(stream);
    return moved == CUDA_SUCCESS ? original() : moved;
  });
}

template <bool PerThread, auto Real, class... Where>
CUresult prefetch_in(CUstream handle, CUdeviceptr address, std::size_t bytes, Where... where) {
  return in_order(
      handle, PerThread, [=](CUstream stream) { return (api().*Real)(address, bytes, where..., stream); },
      [&] {
        // Programs ignore the error of a prefetch that the device does not support, so that one is not held.
        const bool works = device_has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
        return works && memory_at(address, bytes) == Memory::Managed ? Deferral::Hold : Deferral::Wait;
      });
}

template <bool PerThread, auto Real, class Where>
CUresult prefetch(CUdeviceptr address, std::size_t bytes, Where where, CUstream handle) {
  return prefetch_in<PerThread, Real>(handle, address, bytes, where);
}

template <bool PerThread, auto Real, class Where>
CUresult prefetch(CUdeviceptr address, std::size_t bytes, Where where, unsigned flags, CUstream handle) {
  return prefetch_in<PerThread, Real>(handle, address, bytes, where, flags);
}

// Returns whether the driver will accept the event. This finds a bad handle while the hook can still return
// the error.
bool is_event(Events& events, CUevent event, CUcontext context) {
  // Asking about a captured event would invalidate its capture.
  if (events.is_captured(event) || events.held_record(event)) return true;
  const driver::ContextScope scope(api(), context);
  return event && api().cuEventQuery(event) != CUDA_ERROR_INVALID_HANDLE;
}

template <bool PerThread, auto Real, class... Flags>
CUresult record_event(CUevent event, CUstream handle, Flags... flags) {
  const auto original = [&] { return (api().*Real)(event, named_stream(handle, PerThread), flags...); };
  return intercept(original, [&](Runtime& runtime) {
    Events& events = runtime.events();
    Scheduler& scheduler = runtime.scheduler();
    const Stream stream = Stream::describe(api(), handle, PerThread);
    const bool is_plain = ((flags == CU_EVENT_RECORD_DEFAULT) && ...);
    if (!stream.context || (stream.capturing && !is_plain)) return original();
    const auto record_now = [&] {
      // The event would otherwise tell other contexts that a job which stopped halfway has finished.
      if (const CUresult error = scheduler.errors().lasting(stream.context); error != CUDA_SUCCESS)
        return error;
      events.before_record(event, stream.capturing);
      return original();
    };
    if (stream.capturing) return record_now();
    if (const Scheduler::DirectCall direct(scheduler, stream, When::OnlyNow); direct) return record_now();
    if (!is_event(events, event, stream.context)) return expect_rejection(original(), runtime.run_stats());
    if (is_plain && !events.is_shared(event)) return scheduler.submit(stream, events.record(event, stream));
    const StallNotice notice("cuEventRecord", Events::kWhySharedEventsWait);
    const Scheduler::DirectCall direct(scheduler, stream, When::AfterWaiting);
    return record_now();
  });
}

template <bool PerThread>
CUresult wait_for_event(CUstream handle, CUevent event, unsigned flags) {
  const auto original = [&] {
    return api().cuStreamWaitEvent(named_stream(handle, PerThread), event, flags);
  };
  return intercept(original, [&](Runtime& runtime) {
    const Stream stream = Stream::describe(api(), handle, PerThread);
    if (!stream.context || stream.capturing) return original();
    if (flags != CU_EVENT_WAIT_DEFAULT) {
      // The driver should reject any flag outside a capture. If it does not, waiting twice does no harm.
      if (const CUresult result = original(); result != CUDA_SUCCESS) return result;
    }
    if (runtime.events().is_captured(event)) {
      const CUresult moved = runtime.scheduler().move_to_stand_in(stream);
      return moved == CUDA_SUCCESS ? original() : moved;
    }
    if (!runtime.scheduler().is_idle() && !is_event(runtime.events(), event, stream.context))
      return expect_rejection(original(), runtime.run_stats());
    return runtime.events().make_stream_wait(event, stream);
  });
}

CUresult make_event(CUevent* event, unsigned flags) {
  const CUresult result = with_room([&] { return api().cuEventCreate(event, flags); });
  if ((flags & CU_EVENT_BLOCKING_SYNC) == 0) return result;
  return after(result, [&](Runtime& runtime) { runtime.events().set_blocking(*event); });
}

CUresult synchronize_event(CUevent event) {
  const auto original = [&] { return api().cuEventSynchronize(event); };
  return intercept(original, [&](Runtime& runtime) {
    const std::shared_ptr<EventRecord> record = runtime.events().await_record(event);
    if (!record) {
      // The job before the record may have failed in another context than the caller's.
      CUcontext recorded_in = runtime.events().context_of_record(event);
      return once_ended(runtime, recorded_in ? recorded_in : current_context(), original());
    }
    // Another thread may have recorded the event again meanwhile, which this call must not wait for.
    CUresult result =
        spin_until_ready([&] { return record->query(); }, Pace(api(), runtime.events().is_blocking(event)));
    if (result == CUDA_SUCCESS && api().cuEventQuery(event) == CUDA_SUCCESS)
      result = original();  // This flushes the device's printf output.
    return once_ended(runtime, record->context, result);
  });
}

bool is_held(Runtime& runtime, CUevent event) {
  if (!runtime.events().held_record(event)) return false;
  runtime.scheduler().poll();
  return runtime.events().held_record(event) != nullptr;
}

// Frameworks poll their events from places where they expect no error, so a cancel is not reported here.
CUresult query_event(CUevent event) {
  const auto original = [&] { return api().cuEventQuery(event); };
  return intercept(original, [&](Runtime& runtime) {
    return is_held(runtime, event) ? CUDA_ERROR_NOT_READY : original();
  });
}

template <auto Real>
CUresult time_between(float* milliseconds, CUevent start, CUevent end) {
  const auto original = [&] { return (api().*Real)(milliseconds, start, end); };
  return intercept(original, [&](Runtime& runtime) {
    return is_held(runtime, start) || is_held(runtime, end) ? CUDA_ERROR_NOT_READY : original();
  });
}

CUresult destroy_event(CUevent event) {
  return intercept([&] { return api().cuEventDestroy_v2(event); },
                   [&](Runtime& runtime) { return runtime.events().destroy(event); });
}

CUresult export_event(CUipcEventHandle* handle, CUevent event) {
  return after(api().cuIpcGetEventHandle(handle, event), [&](Runtime& runtime) {
    runtime.events().share(event);
    runtime.events().publish_record(event, "cuIpcGetEventHandle");
  });
}

CUresult import_event(CUevent* event, CUipcEventHandle handle) {
  return after(api().cuIpcOpenEventHandle(event, handle),
               [&](Runtime& runtime) { runtime.events().share(*event); });
}

}  // namespace

void* find_stream_hook(std::string_view symbol) {
#define LONGHAUL_STREAM_CALL(call, hook) LONGHAUL_EITHER_STREAM(call, _ptsz, hook, call)
  static const std::array hooks = {
      LONGHAUL_HOOK(cuCtxSynchronize, synchronize_current),
      LONGHAUL_STREAM_CALL(cuStreamQuery, await_stream),
      LONGHAUL_STREAM_CALL(cuStreamSynchronize, await_stream),
      LONGHAUL_HOOK(cuStreamDestroy, destroy_stream),
      LONGHAUL_HOOK(cuStreamDestroy_v2, destroy_stream),
      LONGHAUL_BOTH_STREAMS(cuStreamBeginCapture, begin_capture),
      LONGHAUL_BOTH_STREAMS(cuStreamBeginCapture_v2, begin_capture),
      LONGHAUL_STREAM_CALL(cuMemPrefetchAsync, prefetch),
      LONGHAUL_STREAM_CALL(cuEventRecord, record_event),
      LONGHAUL_STREAM_CALL(cuEventRecordWithFlags, record_event),
      LONGHAUL_EITHER_STREAM(cuStreamWaitEvent, _ptsz, wait_for_event),
      LONGHAUL_HOOK(cuEventCreate, make_event),
      LONGHAUL_HOOK(cuEventSynchronize, synchronize_event),
      LONGHAUL_HOOK(cuEventQuery, query_event),
      LONGHAUL_HOOK_OF(cuEventElapsedTime, time_between),
      LONGHAUL_HOOK(cuEventDestroy, destroy_event),
      LONGHAUL_HOOK(cuEventDestroy_v2, destroy_event),
      LONGHAUL_HOOK(cuIpcGetEventHandle, export_event),
      LONGHAUL_HOOK(cuIpcOpenEventHandle, import_event),
#if CUDA_VERSION >= 12020
      LONGHAUL_STREAM_CALL(cuMemPrefetchAsync_v2, prefetch),
#endif
#if CUDA_VERSION >= 12030
      LONGHAUL_BOTH_STREAMS(cuStreamBeginCaptureToGraph, begin_capture),
#endif
#if CUDA_VERSION >= 12040
      LONGHAUL_HOOK_OF(cuGreenCtxCreate, create_green_context),
#endif
#if CUDA_VERSION >= 12080
      LONGHAUL_HOOK_OF(cuEventElapsedTime_v2, time_between),
#endif
#if CUDA_VERSION >= 13030
      LONGHAUL_BOTH_STREAMS(cuStreamBeginRecaptureToGraph, begin_capture),
#endif
#if CUDA_VERSION >= 13000
      LONGHAUL_HOOK(cuCtxSynchronize_v2,
                    [](CUcontext context) {
                      return synchronize(context, [&] { return api().cuCtxSynchronize_v2(context); });
                    }),
#endif
  };
#undef LONGHAUL_STREAM_CALL
  void* hook = find_hook_among(hooks, symbol);
  return hook ? hook : find_waiter_hook(symbol);
}

}  // namespace longhaul::runtime::hooks
