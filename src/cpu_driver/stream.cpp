#include "cpu_driver/stream.h"

#include <algorithm>

#include "cpu_driver/api.h"
#include "cpu_driver/capture.h"
#include "cpu_driver/driver.h"

namespace longhaul::cpu_driver {

Capture* Stream::capture() const {
  return captured.capture && !captured.capture->ended ? captured.capture.get() : nullptr;
}

std::shared_ptr<Stream> make_stream(const std::shared_ptr<Context>& context, unsigned flags, int priority) {
  return std::make_shared<Stream>(Stream{.id = the_driver().new_id(),
                                         .context = context,
                                         .context_id = context->id,
                                         .flags = flags,
                                         .priority = priority});
}

StreamRef::StreamRef(CUstream handle) {
  if (handle == nullptr) handle = this_thread().per_thread_call ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
    stream_ = the_driver().streams.at(handle);
    context_ = stream_->context.lock();
    require(context_ && context_->id == stream_->context_id, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    return;
  }
  context_ = current_context();
  require(context_->active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  std::shared_ptr<Stream>& stream =
      handle == CU_STREAM_LEGACY ? context_->legacy_stream : context_->thread_streams[this_thread().id];
  if (!stream) stream = make_stream(context_, CU_STREAM_DEFAULT, 0);
  stream_ = stream;
}

Tasks StreamRef::predecessors() const {
  if (Capture* capture = stream_->capture()) capture->fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  Tasks tasks = {stream_->last};
  if (legacy()) {
    refuse_legacy_stream_during_capture(*context_);
    for (const auto& [stream, task] : context_->blocking_work) tasks.push_back(task);
  } else if (stream_->blocking()) {
    tasks.push_back(context_->legacy_stream->last);
  }
  return tasks;
}

TaskPtr StreamRef::enqueue(Work work, const Tasks& also_after) const {
  context_->check();
  if (stream_->capture() != nullptr) {
    record_work(stream_->captured, std::move(work));
    return nullptr;
  }
  Tasks after = predecessors();
  after.insert(after.end(), also_after.begin(), also_after.end());
  if (all_done({stream_->last})) stream_->hardware_queue = context_->queues.choose();
  stream_->last = context_->queues.submit(the_driver().scheduler, stream_->hardware_queue, std::move(work),
                                          std::move(after), origin());
  if (legacy()) {
    context_->blocking_work.clear();
  } else if (stream_->blocking()) {
    context_->blocking_work[stream_->id] = stream_->last;
  }
  return stream_->last;
}

void StreamRef::synchronize() const {
  the_driver().scheduler.wait(predecessors());
  the_driver().engine.flush_output();
  context_->check();
}

CUresult api::cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  const std::shared_ptr<Context> context = usable_context();
  require(stream != nullptr && flags <= CU_STREAM_NON_BLOCKING);
  return answer(stream, the_driver().streams.add(
                            make_stream(context, flags, std::clamp(priority, kGreatestPriority, 0))));
}

CUresult api::cuStreamCreate(CUstream* stream, unsigned flags) {
  return api::cuStreamCreateWithPriority(stream, flags, 0);
}

CUresult api::cuStreamDestroy_v2(CUstream handle) {
  the_driver().streams.at(handle);
  const StreamRef stream(handle);
  if (Capture* capture = stream->capture(); capture != nullptr && capture->origin_id == stream->id) {
    abandon(*capture);
  }
  std::erase_if(stream.context().blocking_work, [](const auto& entry) { return entry.second->done; });
  the_driver().managed.detach_from(stream->id, stream->last);
  the_driver().streams.remove(handle);
  return stream.context().domain->error;
}

CUresult api::cuStreamGetPriority(CUstream stream, int* priority) {
  return answer(priority, StreamRef(stream)->priority);
}

CUresult api::cuStreamGetFlags(CUstream stream, unsigned* flags) {
  return answer(flags, StreamRef(stream)->flags);
}

CUresult api::cuStreamGetId(CUstream stream, unsigned long long* id) {
  return answer(id, StreamRef(stream)->id);
}

CUresult api::cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return answer(context, the_driver().contexts.of(StreamRef(stream).context()));
}

CUresult api::cuStreamGetCtx_v2(CUstream stream, CUcontext* context, CUgreenCtx* green_context) {
  answer_if_asked(green_context, nullptr);
  return api::cuStreamGetCtx(stream, context);
}

CUresult api::cuStreamGetDevice(CUstream handle, CUdevice* device) {
  return answer(device, StreamRef(handle).context().device);
}

CUresult api::cuStreamSynchronize(CUstream stream) {
  StreamRef(stream).synchronize();
  return CUDA_SUCCESS;
}

CUresult api::cuStreamQuery(CUstream handle) {
  const StreamRef stream(handle);
  stream.context().check();
  const Tasks tasks = stream.predecessors();
  flush(tasks);
  return the_driver().scheduler.query(tasks) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult api::cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  require(function != nullptr);
  StreamRef(stream).enqueue(HostCall{function, data});
  return CUDA_SUCCESS;
}

CUresult api::cuStreamAddCallback(CUstream stream, CUstreamCallback function, void* data, unsigned flags) {
  require(function != nullptr && flags == 0);
  StreamRef(stream).enqueue(StreamCallback{function, stream, data});
  return CUDA_SUCCESS;
}

}  // namespace longhaul::cpu_driver
