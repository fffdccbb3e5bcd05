// What the library keeps for one of the program's contexts. No hook need have seen that context being made,
// nor will one see it go, so nothing here is destroyed: the driver frees it all with the context.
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

// The stream of ours on which the jobs that were given one stream of the program's run. Slices in that stream
// itself would be caught up in its capture or its destruction.
struct JobStream {
  runtime::Stream stream;
  int priority = 0;
  std::atomic<std::uint64_t> launched = 0;        // Numbers its jobs, from 1.
  std::atomic<std::uint64_t> spoilt_through = 0;  // Those that were queued when one before them failed.
};

// Any thread may use it, with the context current.
class JobContext {
 public:
  struct Found {
    std::shared_ptr<runtime::Kernel> kernel;
    std::optional<slicing::Refusal> refusal;  // Its code could not be found.
  };

  static Outcome<std::shared_ptr<JobContext>> current(runtime::Runtime& runtime);
  JobContext(runtime::Runtime& runtime, CUcontext handle)
      : runtime_(runtime), api_(runtime.api()), handle_(handle), events_(api_) {}

  CUcontext handle() const { return handle_; }
  Outcome<Found> find_kernel(CUfunction function, const void* host_function);
  // Call it once a job's first launch has been made.
  void note_stack_limit();

  // The same for as long as anybody holds it.
  Outcome<std::shared_ptr<JobStream>> stream_for(const runtime::Stream& stream);
  Outcome<runtime::OwnedEvent> take_event();
  void give_back(runtime::OwnedEvent event) {
    events_.give_back(handle_, CU_EVENT_DISABLE_TIMING, {&event, 1});
  }

 private:
  struct Known {
    const void* host_function = nullptr;
    bool is_hooked = false;
    std::optional<slicing::Refusal> refusal;
  };
  // The driver may reuse a stream's handle, but not its id.
  using StreamKey = std::tuple<CUstream, std::uint64_t, unsigned long long>;

  Known introduce(const runtime::OriginalKernel& kernel, CUfunction function, const void* host_function);
  std::size_t stack_limit() const;

  runtime::Runtime& runtime_;
  const driver::Driver& api_;
  CUcontext handle_;
  std::atomic<std::size_t> noted_stack_limit_ = 0;

  std::mutex finding_;
  std::map<CUfunction, Known> functions_;
  std::set<CUmodule> modules_;

  std::mutex mutex_;
  std::map<StreamKey, std::shared_ptr<JobStream>> streams_;

  runtime::EventPool events_;
};

}  // namespace longhaul::api
