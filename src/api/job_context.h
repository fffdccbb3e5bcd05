// What the library keeps for one of the program's contexts. A program that loads the library late has no
// hooks, so longhaul may not see the context being destroyed. Therefore no CUDA handle here is ever
// destroyed, and the driver frees them all with the context.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <tuple>

#include "api/boundary.h"
#include "runtime/runtime.h"

namespace longhaul::api {

Outcome<> check_cuda(const driver::Driver& api, CUresult result, std::string_view what);

// The library's own stream for the jobs that were launched on one stream of the program's. Slices cannot run
// in the program's stream, because the program may capture or destroy it while a job runs.
struct JobStream {
  runtime::Stream stream;
  int priority = 0;
  // The jobs of different streams may overlap, so each stream has its own copy of the __constant__ variables.
  std::uint32_t constant_set = 0;
  std::atomic<std::uint64_t> launched = 0;  // This is the number of the newest job. The first is 1.
  // Jobs up to this number must not start, because one before them failed or was stopped.
  std::atomic<std::uint64_t> spoilt_through = 0;
  // The managed memory that is attached to the program's stream is lent to this one for the job with this
  // number.
  std::atomic<std::uint64_t> borrower = 0;
};

// Any thread may use a JobContext, with the context current.
class JobContext {
 public:
  struct Found {
    std::shared_ptr<runtime::Kernel> kernel;
    std::optional<slicing::Refusal> refusal;  // This is set if the kernel's code could not be found.
  };

  static Outcome<std::shared_ptr<JobContext>> current(runtime::Runtime& runtime);
  JobContext(runtime::Runtime& runtime, CUcontext handle)
      : runtime_(runtime), api_(runtime.api()), handle_(handle), events_(api_) {}

  CUcontext handle() const { return handle_; }
  Outcome<Found> find_kernel(CUfunction function, const void* host_function);

  // Returns the JobStream for one of the program's streams. It stays the same for as long as anything holds
  // it.
  Outcome<std::shared_ptr<JobStream>> stream_for(const runtime::Stream& stream);
  Outcome<runtime::OwnedEvent> take_event();
  void give_back(runtime::OwnedEvent event) {
    events_.give_back(handle_, CU_EVENT_DISABLE_TIMING, {&event, 1});
  }

 private:
  struct Known {
    const void* host_function = nullptr;
    bool is_hooked = false;  // A hook saw the function's module being loaded.
    std::optional<slicing::Refusal> refusal;
  };
  // The driver may reuse a stream's handle, but not its id.
  using StreamKey = std::tuple<CUstream, std::uint64_t, unsigned long long>;

  // Finds the function's code and adds it to the registry, unless a hook has done so.
  Known introduce(const runtime::OriginalKernel& kernel, CUfunction function, const void* host_function);

  runtime::Runtime& runtime_;
  const driver::Driver& api_;
  CUcontext handle_;

  std::mutex finding_;
  std::map<CUfunction, Known> functions_;
  std::set<CUmodule> modules_;

  std::mutex mutex_;
  std::map<StreamKey, std::shared_ptr<JobStream>> streams_;

  runtime::EventPool events_;
};

}  // namespace longhaul::api
