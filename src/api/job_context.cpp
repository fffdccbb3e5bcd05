#include "api/job_context.h"

#include <algorithm>

#include "driver/context_id.h"
#include "runtime/modules/host_code.h"

namespace longhaul::api {
namespace {

struct ProcessWide {
  std::mutex mutex;
  // The context's id serves as the version.
  std::map<CUcontext, runtime::Cached<std::shared_ptr<JobContext>>> contexts;

  std::mutex searching;
  runtime::HostCode code;
  std::set<std::weak_ptr<runtime::Module>, std::owner_less<>> found_modules;
};

// The state is never destroyed, because a program may launch from its static destructors.
ProcessWide& process_wide() {
  static auto* const state = new ProcessWide;
  return *state;
}

}  // namespace

Outcome<> check_cuda(const driver::Driver& api, CUresult result, std::string_view what) {
  if (result == CUDA_SUCCESS) return {};
  return tl::unexpected(Failure{LONGHAUL_ERROR_CUDA,
                                fmt::format("{} failed with {}", what, api.describe(result)),
                                static_cast<int>(result)});
}

Outcome<std::shared_ptr<JobContext>> JobContext::current(runtime::Runtime& runtime) {
  const driver::Driver& api = runtime.api();
  CUcontext handle = nullptr;
  if (api.cuCtxGetCurrent(&handle) != CUDA_SUCCESS || !handle)
    return invalid("this thread has no CUDA context; call cudaSetDevice first");
  unsigned long long id = 0;
  if (const auto asked = check_cuda(api, driver::context_id(api, handle, id), "cuCtxGetId"); !asked)
    return tl::unexpected(asked.error());
  const std::lock_guard lock(process_wide().mutex);
  auto& cached = process_wide().contexts[handle];
  if (const auto* known = cached.at(id)) return *known;
  return cached.store(id, std::make_shared<JobContext>(runtime, handle));
}

Outcome<JobContext::Found> JobContext::find_kernel(CUfunction function, const void* host_function) {
  const std::lock_guard lock(finding_);
  auto kernel = runtime_.kernels().find(handle_, function);
  auto known = functions_.find(function);
  if (kernel && (known == functions_.end() || known->second.host_function != host_function)) {
    known =
        functions_.insert_or_assign(function, introduce((*kernel)->original, function, host_function)).first;
    kernel = runtime_.kernels().find(handle_, function);
  }
  if (!kernel) {
    return tl::unexpected(Failure{LONGHAUL_ERROR_CUDA, kernel.error().message,
                                  static_cast<int>(runtime::fault_in(api_, handle_))});
  }
  // No hook sees this program's calls, so anything that a hook would report may have changed.
  if (!known->second.is_hooked) runtime_.kernels().attributes_changed();
  return Found{std::move(*kernel), known->second.refusal};
}

JobContext::Known JobContext::introduce(const runtime::OriginalKernel& kernel, CUfunction function,
                                        const void* host_function) {
  ProcessWide& process = process_wide();
  const std::lock_guard lock(process.searching);
  // A module that the library itself found does not count as seen by a hook. It may belong to a destroyed
  // context whose handles the driver has reused.
  if (const auto& seen = kernel.identity()->module; seen && !process.found_modules.contains(seen)) {
    // Unloading a shared library does not wait for jobs, so the one that holds the kernel is kept loaded.
    if (host_function) std::ignore = platform::pin_object_at(host_function);
    return {.host_function = host_function, .is_hooked = true};
  }

  const auto refuse = [&](const tl::unexpected<slicing::Refusal>& why) {
    return Known{.host_function = host_function, .refusal = why.value()};
  };
  const char* name = nullptr;
  CUmodule module = nullptr;
  if (!host_function) return refuse(runtime::kCodeNotFound.because("the launch names no host function"));
  const bool has_module = api_.cuFuncGetModule(&module, function) == CUDA_SUCCESS;
  // A driver before CUDA 12.3 cannot give a function's name, so names from the program's code are tried on
  // it.
  if (has_module && api_.function_name(&name, function) != CUDA_SUCCESS) {
    name = process.code.find_name(host_function, kernel.context()->target, [&](const std::string& guess) {
      CUfunction named = nullptr;
      return api_.cuModuleGetFunction(&named, module, guess.c_str()) == CUDA_SUCCESS && named == function;
    });
  }
  if (!name) return refuse(runtime::kCodeNotFound.because("the driver cannot name it"));
  if (!modules_.contains(module)) {
    auto image =
        process.code.find(host_function, name, kernel.context()->target, [&](const std::string& other) {
          CUfunction unused = nullptr;
          return api_.cuModuleGetFunction(&unused, module, other.c_str()) != CUDA_ERROR_NOT_FOUND;
        });
    if (!image) return refuse(tl::unexpected(image.error()));
    runtime_.registry().add_module(module, handle_, {std::move(*image)});
    modules_.insert(module);
  }
  runtime_.registry().add_function(function, module, name);
  process.found_modules.insert(runtime_.registry().identify(function)->module);
  return {.host_function = host_function};
}

Outcome<std::shared_ptr<JobStream>> JobContext::stream_for(const runtime::Stream& stream) {
  unsigned long long id = 0;
  int priority = 0;
  if (api_.cuStreamGetId(stream.handle, &id) != CUDA_SUCCESS) id = 0;
  if (api_.cuStreamGetPriority(stream.handle, &priority) != CUDA_SUCCESS) priority = 0;
  const StreamKey key(stream.handle, stream.thread, id);

  const std::lock_guard lock(mutex_);
  if (const auto known = streams_.find(key); known != streams_.end()) return known->second;
  const auto idle = std::ranges::find_if(streams_, [&](const auto& entry) {
    return entry.second.use_count() == 1 && entry.second->priority == priority &&
           runtime_.scheduler().attached_memory().is_free_for(stream, entry.second->stream.handle);
  });
  if (idle != streams_.end()) return streams_[key] = std::move(streams_.extract(idle).mapped());

  auto made = std::make_shared<JobStream>();
  made->stream = {.context = handle_, .blocking = false, .of_library_jobs = true};
  made->priority = priority;
  made->constant_set = static_cast<std::uint32_t>(streams_.size()) + 1;
  const CUresult result =
      api_.cuStreamCreateWithPriority(&made->stream.handle, CU_STREAM_NON_BLOCKING, priority);
  return check_cuda(api_, result, "cuStreamCreate").map([&] { return streams_[key] = made; });
}

Outcome<runtime::OwnedEvent> JobContext::take_event() {
  runtime::OwnedEvent event;
  const CUresult result = events_.take(handle_, CU_EVENT_DISABLE_TIMING, {&event, 1});
  return check_cuda(api_, result, "cuEventCreate").map([&] { return std::move(event); });
}

}  // namespace longhaul::api
