#include "cpu_driver/capture.h"

#include <algorithm>
#include <set>
#include <utility>

#include "cpu_driver/api.h"
#include "cpu_driver/driver.h"

namespace longhaul::cpu_driver {
namespace {

template <class Predicate>
void invalidate_captures(CUresult status, const Predicate& affected) {
  bool any = false;
  for (const std::shared_ptr<Capture>& capture : the_driver().captures) {
    if (affected(*capture)) any = capture->invalidated = true;
  }
  require(!any, status);
}

void end_capture(Capture& capture) {
  capture.ended = true;
  std::erase_if(the_driver().captures, [&](const auto& other) { return other.get() == &capture; });
}

// Whether every node is one of `last`, or has another that depends on it.
bool is_joined(const Graph& graph, const std::vector<CUgraphNode>& last) {
  std::set<CUgraphNode> awaited(last.begin(), last.end());
  for (const auto& node : graph.nodes) awaited.insert(node->dependencies.begin(), node->dependencies.end());
  return awaited.size() == graph.nodes.size();
}

}  // namespace

void Capture::check() const { require(!invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED); }

void Capture::fail(CUresult status) {
  invalidated = true;
  throw Failure{status};
}

void record_work(CapturePoint& point, Work work) {
  point.capture->check();
  if (std::holds_alternative<StreamCallback>(work))
    point.capture->fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  point.nodes = {add_node(*point.capture->graph, point.nodes, std::move(work))};
}

void join_capture(const StreamRef& stream, const CapturePoint& point) {
  Capture& capture = *point.capture;
  require(!capture.ended);
  capture.check();
  if (stream.legacy()) capture.fail(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (stream->capture() == nullptr) stream->captured = {.capture = point.capture};
  if (stream->capture() != &capture) {
    stream->capture()->invalidated = true;
    capture.fail(CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  capture.has_blocking_stream |= stream->blocking();
  std::vector<CUgraphNode>& nodes = stream->captured.nodes;
  for (CUgraphNode node : point.nodes) {
    if (std::ranges::find(nodes, node) == nodes.end()) nodes.push_back(node);
  }
}

void abandon(Capture& capture) {
  destroy_graph(*capture.graph);
  end_capture(capture);
}

void refuse_during_capture_in(const Context& context) {
  invalidate_captures(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                      [&](const Capture& capture) { return capture.context_id == context.id; });
}

void refuse_legacy_stream_during_capture(const Context& context) {
  invalidate_captures(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, [&](const Capture& capture) {
    return capture.context_id == context.id && capture.has_blocking_stream;
  });
}

void refuse_unsafe_call_during_capture() {
  const ThreadState& thread = this_thread();
  if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  invalidate_captures(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&](const Capture& capture) {
    if (capture.thread_id == thread.id) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  });
}

CUresult api::cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  require(mode != nullptr && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  std::swap(*mode, this_thread().capture_mode);
  return CUDA_SUCCESS;
}

CUresult api::cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
  Driver& driver = the_driver();
  const StreamRef stream(handle);
  stream.context().check();
  require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
  require(!stream.legacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(stream->capture() == nullptr, CUDA_ERROR_ILLEGAL_STATE);
  const auto capture = std::make_shared<Capture>(Capture{.id = driver.new_id(),
                                                         .context_id = stream->context_id,
                                                         .origin_id = stream->id,
                                                         .thread_id = this_thread().id,
                                                         .mode = mode,
                                                         .graph = std::make_shared<Graph>(),
                                                         .has_blocking_stream = stream->blocking()});
  driver.graphs.add(capture->graph);
  driver.captures.push_back(capture);
  stream->captured = {.capture = capture};
  return CUDA_SUCCESS;
}

CUresult api::cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  const StreamRef stream(handle);
  Capture* capture = stream->capture();
  answer_if_asked(graph, nullptr);
  require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  if (capture->origin_id != stream->id) capture->fail(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread_id != this_thread().id) {
    capture->fail(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  }
  if (capture->invalidated || !is_joined(*capture->graph, stream->captured.nodes)) {
    abandon(*capture);
    return capture->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  }
  end_capture(*capture);
  answer_if_asked(graph, the_driver().graphs.of(*std::exchange(capture->graph, nullptr)));
  return CUDA_SUCCESS;
}

CUresult api::cuStreamGetCaptureInfo_v3(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                        CUgraph* graph, const CUgraphNode** dependencies,
                                        const CUgraphEdgeData** edges, size_t* dependency_count) {
  const StreamRef stream(handle);
  for (const std::shared_ptr<Capture>& other : the_driver().captures) {
    require(!stream.legacy() || other->context_id != stream->context_id || !other->has_blocking_stream,
            CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  const Capture* capture = stream->capture();
  if (capture == nullptr) return answer(status, CU_STREAM_CAPTURE_STATUS_NONE);
  if (capture->invalidated) return answer(status, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  if (edges != nullptr) unsupported("edge data in a graph");
  answer_if_asked(id, capture->id);
  answer_if_asked(graph, the_driver().graphs.of(*capture->graph));
  answer_if_asked(dependencies, stream->captured.nodes.data());
  answer_if_asked(dependency_count, stream->captured.nodes.size());
  return answer(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

CUresult api::cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                        CUgraph* graph, const CUgraphNode** dependencies,
                                        size_t* dependency_count) {
  return api::cuStreamGetCaptureInfo_v3(stream, status, id, graph, dependencies, nullptr, dependency_count);
}

CUresult api::cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id) {
  return api::cuStreamGetCaptureInfo_v2(stream, status, id, nullptr, nullptr, nullptr);
}

CUresult api::cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return api::cuStreamGetCaptureInfo(stream, status, nullptr);
}

}  // namespace longhaul::cpu_driver
