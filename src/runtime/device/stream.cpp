#include "runtime/device/stream.h"

#include <atomic>
#include <new>

namespace longhaul::runtime {
namespace {

// Returns a number that no other thread ever has. The system's thread id would not do, because it is reused,
// and a job may outlive the thread that launched it.
std::uint64_t this_thread_number() {
  static std::atomic<std::uint64_t> threads;
  thread_local const std::uint64_t number = ++threads;
  return number;
}

// A call on a stream that cannot be described goes straight to the driver, which rejects a bad handle again.
// A lack of memory may have passed by then, so it fails the program's call here, which would otherwise
// overtake unfinished work.
CUresult unless_out_of_memory(CUresult result) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();
  return result;
}

}  // namespace

Stream Stream::describe(const driver::Driver& api, CUstream handle, bool per_thread) {
  Stream stream;
  if (handle) {
    stream.handle = handle;
  } else if (per_thread) {
    stream.handle = CU_STREAM_PER_THREAD;
  }
  if (stream.handle == CU_STREAM_PER_THREAD) stream.thread = this_thread_number();

  // This question comes first, because other questions about a stream may invalidate its capture.
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult asked = unless_out_of_memory(api.cuStreamIsCapturing(stream.handle, &capture));
  if (asked == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return stream;
  stream.capturing = asked == CUDA_SUCCESS && capture != CU_STREAM_CAPTURE_STATUS_NONE;

  const bool is_default = stream.handle == CU_STREAM_LEGACY || stream.handle == CU_STREAM_PER_THREAD;
  if (is_default || stream.capturing) {
    if (api.cuCtxGetCurrent(&stream.context) != CUDA_SUCCESS) stream.context = nullptr;
    return stream;
  }
  unsigned flags = 0;
  if (unless_out_of_memory(api.cuStreamGetCtx(handle, &stream.context)) != CUDA_SUCCESS)
    stream.context = nullptr;
  stream.blocking =
      api.cuStreamGetFlags(handle, &flags) != CUDA_SUCCESS || (flags & CU_STREAM_NON_BLOCKING) == 0;
  return stream;
}

bool are_ordered(const Stream& a, const Stream& b) {
  if (a.context != b.context) return false;
  if (a.handle == b.handle && a.thread == b.thread) return true;
  return a.blocking && b.blocking && (a.handle == CU_STREAM_LEGACY || b.handle == CU_STREAM_LEGACY);
}

}  // namespace longhaul::runtime
