// Move-only owners of the CUDA handles that longhaul creates.
#pragma once

#include <utility>

#include "driver/driver.h"

namespace longhaul::runtime {

// Calls `Destroy` on its handle when it is reset or destroyed.
template <class Handle, auto Destroy>
class Owned {
 public:
  Owned() = default;
  Owned(const driver::Driver& api, Handle handle) : api_(&api), handle_(handle) {}
  Owned(Owned&& other) noexcept : api_(other.api_), handle_(other.disown()) {}
  Owned& operator=(Owned&& other) noexcept {
    const Handle taken = other.disown();
    reset();
    api_ = other.api_;
    handle_ = taken;
    return *this;
  }
  ~Owned() { reset(); }

  // Calls `call(&handle, arguments...)`, and owns the handle if that succeeds.
  template <class Create, class... Arguments>
  CUresult create(const driver::Driver& api, Create call, Arguments... arguments) {
    Handle handle{};
    const CUresult result = call(&handle, arguments...);
    if (result == CUDA_SUCCESS) *this = Owned(api, handle);
    return result;
  }

  Handle get() const { return handle_; }
  explicit operator bool() const { return handle_ != Handle{}; }

  CUresult reset() { return *this ? (api_->*Destroy)(disown()) : CUDA_SUCCESS; }

  // Gives the handle up without destroying it. The driver frees every handle of a context with that context,
  // so an owner that outlives the context must do this.
  Handle disown() { return std::exchange(handle_, Handle{}); }

 private:
  const driver::Driver* api_ = nullptr;
  Handle handle_{};
};

using OwnedEvent = Owned<CUevent, &driver::Driver::cuEventDestroy_v2>;
using OwnedStream = Owned<CUstream, &driver::Driver::cuStreamDestroy_v2>;
using OwnedModule = Owned<CUmodule, &driver::Driver::cuModuleUnload>;
using OwnedGraph = Owned<CUgraph, &driver::Driver::cuGraphDestroy>;
using OwnedGraphExec = Owned<CUgraphExec, &driver::Driver::cuGraphExecDestroy>;
using DeviceMemory = Owned<CUdeviceptr, &driver::Driver::cuMemFree_v2>;
using PinnedMemory = Owned<void*, &driver::Driver::cuMemFreeHost>;

// These create their handles in the current context.
inline CUresult create_event(const driver::Driver& api, OwnedEvent& event,
                             unsigned flags = CU_EVENT_DISABLE_TIMING) {
  return event.create(api, api.cuEventCreate, flags);
}

inline CUresult create_nonblocking_stream(const driver::Driver& api, OwnedStream& stream) {
  return stream.create(api, api.cuStreamCreate, unsigned{CU_STREAM_NON_BLOCKING});
}

}  // namespace longhaul::runtime
