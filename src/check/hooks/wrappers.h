// The hooks through which the recorder sees driver calls. Each stands in front of the runtime's own.
#pragma once

#include <span>

#include "check/hooks/recorder.h"
#include "runtime/hooks/hooks.h"
#include "runtime/wrapper.h"

namespace longhaul::check::hooks {

using runtime::NullStream;
using runtime::OptionalStream;
using Pass = runtime::PassOn;
using runtime::Wrapper;
using runtime::hooks::api;

std::span<const Wrapper> allocation_wrappers();
std::span<const Wrapper> copy_wrappers();
std::span<const Wrapper> wait_wrappers();

// Lets no exception out, and records a fault of the device that the call returns.
CUresult guard(const Pass& pass, const Pass& body);

inline Recorder& recorder() { return Recorder::instance(); }

// Empty if work that is added to the stream does not run, because it is captured or the driver refuses it.
inline std::optional<runtime::Stream> running_stream(NullStream null, OptionalStream handle) {
  const auto stream =
      runtime::Stream::describe(api(), handle.value_or(nullptr), null == NullStream::PerThread);
  return stream.context && !stream.capturing ? std::optional(stream) : std::nullopt;
}

// All that is ordered before the work that is about to be added to the stream.
inline Wait all_before(const runtime::Stream& stream) {
  return {.what = Wait::For::Everything, .stream = stream, .began = recorder().next_number()};
}

// Makes a call that blocks and, if it succeeds, has waited for work.
CUresult waiting(const Pass& pass, const Wait& wait);

// Tells the recorder about a copy node of a graph that has been launched in the stream.
void note_copy_node(const CUDA_MEMCPY3D& copy, const runtime::Stream& stream);
CUresult launch_graph(const Pass& pass, NullStream null, CUgraphExec executable, CUstream handle);

}  // namespace longhaul::check::hooks
