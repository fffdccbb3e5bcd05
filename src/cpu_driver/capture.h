// Stream capture, with a GPU's rules for what invalidates one: a layer above the device that breaks them must
// fail here too.
#pragma once

#include <cstdint>
#include <memory>

#include "cpu_driver/graph.h"
#include "cpu_driver/stream.h"

namespace longhaul::cpu_driver {

struct Capture {
  std::uint64_t id = 0;
  std::uint64_t context_id = 0;
  std::uint64_t origin_id = 0;  // The stream that began it.
  std::uint64_t thread_id = 0;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::shared_ptr<Graph> graph;
  bool has_blocking_stream = false;
  bool invalidated = false;
  bool ended = false;

  void check() const;
  // Invalidates the capture, and fails the call with `status`.
  [[noreturn]] void fail(CUresult status);
};

void record_work(CapturePoint& point, Work work);

// Makes the stream wait for an event that was recorded at `point`.
void join_capture(const StreamRef& stream, const CapturePoint& point);

// Ends the capture and destroys its graph.
void abandon(Capture& capture);

// For a call that would wait for every stream of the context.
void refuse_during_capture_in(const Context& context);
void refuse_legacy_stream_during_capture(const Context& context);
// For a call such as cuMemAlloc, which the capture modes call potentially unsafe.
void refuse_unsafe_call_during_capture();

}  // namespace longhaul::cpu_driver
