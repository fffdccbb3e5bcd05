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
#include <vector>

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
  JobContext(runtime::Runtime& runtime, CUcontext handle, unsigned long long id)
      : runtime_(runtime), api_(runtime.api()), handle_(handle), id_(id) {}

  CUcontext handle() const { return handle_; }
  Outcome<Found> find_kernel(CUfunction function, const void* host_function);
  // Call it once a job's first launch has been made.
  void note_stack_limit();

  // The same for as long as anybody holds it.
  Outcome<std::shared_ptr<JobStream>> stream_for(const runtime::Stream& stream);
  Outcome<CUevent> take_event();
  void give_back(CUevent event);

 private:
  struct Known {
    const void* host_function = nullptr;
    bool is_hooked = false;
    std::optional<slicing::Refusal> refusal;
  };
  // The driver may reuse a stream's handle, but not its id.
  using StreamKey = std::tuple<CUstream, std::uint64_t, unsigned long long>;

  Known introduce(const runtime::Kernel& kernel, CUfunction function, const void* host_function);
  std::size_t stack_limit() const;

  runtime::Runtime& runtime_;
  const driver::Driver& api_;
  CUcontext handle_;
  unsigned long long id_;
  std::atomic<std::size_t> noted_stack_limit_ = 0;

  std::mutex finding_;
  std::map<CUfunction, Known> functions_;
  std::set<CUmodule> modules_;

  std::mutex mutex_;
  std::map<StreamKey, std::shared_ptr<JobStream>> streams_;
  std::vector<CUevent> events_;
};

}  // namespace longhaul::api
