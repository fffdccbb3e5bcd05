#include "cpu_driver/api.h"
#include "cpu_driver/capture.h"
#include "cpu_driver/driver.h"
#include "cpu_driver/stream.h"

namespace longhaul::cpu_driver {
namespace {

std::shared_ptr<Context> context_of(const Event& event) {
  std::shared_ptr<Context> context = event.context.lock();
  require(context && context->id == event.context_id, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context;
}

// An event that was recorded in a capture stands for graph nodes, which never finish.
TaskPtr record_of(const Event& event) {
  if (Capture* capture = event.captured.capture.get()) {
    require(!capture->ended);
    capture->fail(CUDA_ERROR_CAPTURED_EVENT);
  }
  return event.record;
}

}  // namespace

CUresult api::cuEventCreate(CUevent* event, unsigned flags) {
  const std::shared_ptr<Context> context = usable_context();
  if ((flags & CU_EVENT_INTERPROCESS) != 0) unsupported("an event that is shared between processes");
  require(event != nullptr && flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
  return answer(event, the_driver().events.add(std::make_shared<Event>(
                           Event{.context = context, .context_id = context->id, .flags = flags})));
}

CUresult api::cuEventDestroy_v2(CUevent handle) {
  const std::shared_ptr<Event> event = the_driver().events.at(handle);
  the_driver().events.remove(handle);
  return context_of(*event)->domain->error;
}

CUresult api::cuEventRecordWithFlags(CUevent handle, CUstream stream_handle, unsigned flags) {
  const std::shared_ptr<Event> event = the_driver().events.at(handle);
  const StreamRef stream(stream_handle);
  require(event->context_id == stream->context_id, CUDA_ERROR_INVALID_HANDLE);
  require(flags <= CU_EVENT_RECORD_EXTERNAL);
  if (flags == CU_EVENT_RECORD_EXTERNAL) {
    require(stream->capture() != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    stream.enqueue(EventRecord{handle});
  } else if (const Capture* capture = stream->capture()) {
    capture->check();
    event->record = nullptr;
    event->captured = stream->captured;
  } else {
    event->record = stream.enqueue(Marker{});
    event->captured = {};
  }
  return CUDA_SUCCESS;
}

CUresult api::cuEventRecord(CUevent event, CUstream stream) {
  return api::cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_DEFAULT);
}

CUresult api::cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned flags) {
  const std::shared_ptr<Event> event = the_driver().events.at(handle);
  const StreamRef stream(stream_handle);
  require(flags <= CU_EVENT_WAIT_EXTERNAL);
  if (flags == CU_EVENT_WAIT_EXTERNAL) {
    require(stream->capture() != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    stream.enqueue(EventWait{handle});
  } else if (event->captured.capture) {
    join_capture(stream, event->captured);
  } else if (Capture* capture = stream->capture()) {
    if (event->record) capture->fail(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  } else {
    stream.enqueue(Marker{}, {event->record});
  }
  return CUDA_SUCCESS;
}

CUresult api::cuEventQuery(CUevent handle) {
  const std::shared_ptr<Event> event = the_driver().events.at(handle);
  context_of(*event)->check();
  return the_driver().scheduler.query({record_of(*event)}) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult api::cuEventSynchronize(CUevent handle) {
  Driver& driver = the_driver();
  const std::shared_ptr<Event> event = driver.events.at(handle);
  driver.scheduler.wait(Tasks{record_of(*event)});
  driver.engine.flush_output();
  context_of(*event)->check();
  return CUDA_SUCCESS;
}

CUresult api::cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  Tasks records;
  for (CUevent handle : {start, end}) {
    const std::shared_ptr<Event> event = the_driver().events.at(handle);
    context_of(*event)->check();
    records.push_back(record_of(*event));
    require(records.back() && (event->flags & CU_EVENT_DISABLE_TIMING) == 0, CUDA_ERROR_INVALID_HANDLE);
  }
  if (!all_done(records)) return CUDA_ERROR_NOT_READY;
  const auto nanoseconds = static_cast<std::int64_t>(records[1]->finished_ns - records[0]->finished_ns);
  return answer(milliseconds, static_cast<double>(nanoseconds) / 1e6);
}

CUresult api::cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return api::cuEventElapsedTime_v2(milliseconds, start, end);
}

}  // namespace longhaul::cpu_driver
