// Streams, events and stream capture. Their handles and flags are the driver's.
#include <memory>

#include "cpu_cudart/driver_link.h"

namespace longhaul::cpu_cudart {
namespace {

struct PendingCallback {
  cudaStreamCallback_t function;
  void* data;
};

void run_callback(CUstream stream, CUresult status, void* pending) {
  const std::unique_ptr<PendingCallback> callback(static_cast<PendingCallback*>(pending));
  callback->function(stream, static_cast<cudaError_t>(status), callback->data);
}

}  // namespace

cudaError_t api::cudaStreamCreate(cudaStream_t* stream) { return api::cudaStreamCreateWithFlags(stream, 0); }

cudaError_t api::cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return IN_CONTEXT(cuStreamCreate, stream, flags);
}

cudaError_t api::cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return IN_CONTEXT(cuStreamCreateWithPriority, stream, flags, priority);
}

cudaError_t api::cudaStreamDestroy(cudaStream_t stream) { return IN_CONTEXT(cuStreamDestroy_v2, stream); }

cudaError_t api::cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return IN_CONTEXT(cuStreamGetPriority, stream, priority);
}

cudaError_t api::cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return IN_CONTEXT(cuStreamGetFlags, stream, flags);
}

cudaError_t api::cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return IN_CONTEXT(cuStreamGetId, stream, id);
}

cudaError_t api::cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return IN_CONTEXT(cuStreamGetDevice, stream, device);
}

cudaError_t api::cudaStreamSynchronize(cudaStream_t stream) {
  return IN_CONTEXT(cuStreamSynchronize, stream);
}

cudaError_t api::cudaStreamQuery(cudaStream_t stream) { return IN_CONTEXT(cuStreamQuery, stream); }

cudaError_t api::cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return IN_CONTEXT(cuStreamWaitEvent, stream, event, flags);
}

cudaError_t api::cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return IN_CONTEXT(cuLaunchHostFunc, stream, function, data);
}

cudaError_t api::cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t function, void* data,
                                       unsigned flags) {
  require(function != nullptr);
  auto pending = std::make_unique<PendingCallback>(PendingCallback{function, data});
  check(IN_CONTEXT(cuStreamAddCallback, stream, run_callback, pending.get(), flags));
  (void)pending.release();  // NOLINT(bugprone-unused-return-value): run_callback owns it now
  return cudaSuccess;
}

cudaError_t api::cudaEventCreate(cudaEvent_t* event) { return api::cudaEventCreateWithFlags(event, 0); }

cudaError_t api::cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return IN_CONTEXT(cuEventCreate, event, flags);
}

cudaError_t api::cudaEventDestroy(cudaEvent_t event) { return IN_CONTEXT(cuEventDestroy_v2, event); }

cudaError_t api::cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return IN_CONTEXT(cuEventRecord, event, stream);
}

cudaError_t api::cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return IN_CONTEXT(cuEventRecordWithFlags, event, stream, flags);
}

cudaError_t api::cudaEventQuery(cudaEvent_t event) { return IN_CONTEXT(cuEventQuery, event); }

cudaError_t api::cudaEventSynchronize(cudaEvent_t event) { return IN_CONTEXT(cuEventSynchronize, event); }

cudaError_t api::cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return IN_CONTEXT(cuEventElapsedTime_v2, milliseconds, start, end);
}

cudaError_t api::cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return IN_CONTEXT(cuStreamBeginCapture_v2, stream, static_cast<CUstreamCaptureMode>(mode));
}

cudaError_t api::cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return IN_CONTEXT(cuStreamEndCapture, stream, graph);
}

cudaError_t api::cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return IN_CONTEXT(cuStreamIsCapturing, stream, reinterpret_cast<CUstreamCaptureStatus*>(status));
}

cudaError_t api::cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                          unsigned long long* id, cudaGraph_t* graph,
                                          const cudaGraphNode_t** dependencies,
                                          const cudaGraphEdgeData** edges, size_t* count) {
  return IN_CONTEXT(cuStreamGetCaptureInfo_v3, stream, reinterpret_cast<CUstreamCaptureStatus*>(status),
                    reinterpret_cast<cuuint64_t*>(id), graph, dependencies,
                    reinterpret_cast<const CUgraphEdgeData**>(edges), count);
}

cudaError_t api::cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return AFTER_INIT(cuThreadExchangeStreamCaptureMode, reinterpret_cast<CUstreamCaptureMode*>(mode));
}

}  // namespace longhaul::cpu_cudart
