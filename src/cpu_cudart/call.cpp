#include "cpu_cudart/call.h"

#include <new>

#include "base/log.h"

namespace longhaul::cpu_cudart {

void unsupported(std::string_view what) {
  log_error("the CPU device does not support {}; run this program on a GPU", what);
  throw Failure{cudaErrorNotSupported};
}

ThreadState& this_thread() {
  thread_local ThreadState state;
  return state;
}

void begin_call(bool per_thread) {
  this_thread().per_thread_call = per_thread;
  this_thread().context_checked = false;
}

cudaError_t end_call(cudaError_t status) {
  if (status != cudaSuccess && status != cudaErrorNotReady) this_thread().last_error = status;
  return status;
}

cudaError_t end_call_in_catch() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return end_call(failure.status);
  } catch (const std::bad_alloc&) {
    return end_call(cudaErrorMemoryAllocation);
  } catch (...) {
    return end_call(cudaErrorUnknown);
  }
}

}  // namespace longhaul::cpu_cudart
