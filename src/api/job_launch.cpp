#include "api/job_launch.h"

#include <algorithm>
#include <limits>

#include "base/demangle.h"

namespace longhaul::api {
namespace {

using slicing::Parameter;

// This is twice what CUDA allows, because a lambda can be larger on the host than on the device.
constexpr std::uint64_t kMostArgumentBytes = 64 << 10;
constexpr std::uint32_t kKnownFlags =
    LONGHAUL_LAUNCH_PAUSED | LONGHAUL_LAUNCH_STRICT | LONGHAUL_LAUNCH_COOPERATIVE;

// An event that is recorded in the program's stream at the launch. The job starts when it has completed. If
// the kernel runs unsliced, the event is then recorded again to find the kernel's end.
struct JobFence {
  enum class State : std::uint8_t { Held, Recorded, Dropped };

  JobFence(std::shared_ptr<JobContext> in, runtime::OwnedEvent taken)
      : context(std::move(in)), event(std::move(taken)) {}
  JobFence(const JobFence&) = delete;
  JobFence& operator=(const JobFence&) = delete;
  ~JobFence() { context->give_back(std::move(event)); }

  std::shared_ptr<JobContext> context;
  runtime::OwnedEvent event;
  std::atomic<State> state = State::Held;
};

// Wraps the runtime's held launch so that the program can pause, cancel and wait for it through a JobControl.
// It stays in the queue until the kernel has ended, even if that is not sliced.
class JobOperation : public runtime::Operation {
 public:
  JobOperation(runtime::Runtime& runtime, std::shared_ptr<JobControl> control,
               std::shared_ptr<JobStream> stream, std::shared_ptr<JobFence> fence)
      : runtime_(runtime),
        api_(runtime.api()),
        control_(std::move(control)),
        stream_(std::move(stream)),
        fence_(std::move(fence)) {}

  ~JobOperation() override {
    launch_.reset();
    // The event has already completed. Synchronising on it flushes the kernel's printf output.
    if (control_->has_finished()) api_.cuEventSynchronize(fence_->event.get());
    control_->end();
  }

  // Copies the arguments and makes the held launch. The arguments must have been checked against `layout`.
  void describe(const runtime::Launch& launch, std::shared_ptr<runtime::Kernel> kernel, runtime::Route route,
                runtime::LaunchTerms terms, std::vector<Parameter> layout) {
    layout_ = std::move(layout);
    terms.owner = control_.get();
    if (!route.is_sliced()) control_->on_unsliced(route.stats->refusal().value());
    runtime::SavedLaunch saved =
        route.is_sliced() ? route.save(launch).value()
                          : runtime::SavedLaunch(launch, layout_, launch.pack_arguments(layout_).value());
    launch_ = runtime_.launcher().hold(std::move(kernel), std::move(route), terms, std::move(saved));
  }

  void on_queued() override { number_ = ++stream_->launched; }
  bool is_ready() const override { return !control_->is_held(); }
  runtime::Job* job() override { return launch_->job(); }

  // An error is reported only through the job's handle, so the scheduler is told of success.
  CUresult issue(runtime::DeviceStream& device_stream) override {
    const CUresult result = runs_unsliced_ ? poll_unsliced() : try_to_start(device_stream);
    if (result == CUDA_ERROR_NOT_READY) return result;
    if (result != CUDA_SUCCESS) control_->after_fault(result);
    return CUDA_SUCCESS;
  }

 private:
  CUresult try_to_start(runtime::DeviceStream& device_stream) {
    if (control_->is_over()) return CUDA_SUCCESS;
    if (fence_->state == JobFence::State::Held) return CUDA_ERROR_NOT_READY;
    // Waiting here, and not on the device, lets a job that is still queued be paused or cancelled at once.
    if (const CUresult earlier = api_.cuEventQuery(fence_->event.get()); earlier != CUDA_SUCCESS)
      return earlier;
    if (fence_->state == JobFence::State::Dropped || number_ <= stream_->spoilt_through) {
      control_->fail(LONGHAUL_ERROR_INTERRUPTED,
                     "did not start, because work before it in its stream did not finish",
                     runtime::kCancelledError);
      return CUDA_SUCCESS;
    }
    if (!control_->start()) return CUDA_ERROR_NOT_READY;
    CUresult result = launch_->issue(device_stream);
    if (result != CUDA_SUCCESS || job()) return result;
    result = api_.cuEventRecord(fence_->event.get(), device_stream.handle());
    runs_unsliced_ = true;
    return result == CUDA_SUCCESS ? CUDA_ERROR_NOT_READY : result;
  }

  CUresult poll_unsliced() {
    const CUresult result = api_.cuEventQuery(fence_->event.get());
    if (result == CUDA_ERROR_NOT_READY) return result;
    // The timing is collected now, because the program may reset the device next, and no hook may see that.
    runtime_.timer().collect();
    if (result == CUDA_SUCCESS) control_->finish_unsliced();
    return result;
  }

  runtime::Runtime& runtime_;
  const driver::Driver& api_;
  std::shared_ptr<JobControl> control_;
  std::shared_ptr<JobStream> stream_;
  std::shared_ptr<JobFence> fence_;
  std::vector<Parameter> layout_;
  std::unique_ptr<Operation> launch_;
  std::uint64_t number_ = 0;
  bool runs_unsliced_ = false;
};

// Checks the configuration, and returns the layout of the caller's arguments when they are packed without
// padding.
Outcome<std::vector<Parameter>> check_config(const longhaul_launch_config& config) {
  if ((config.flags & ~kKnownFlags) != 0) return invalid("the launch has unknown flags, {:#x}", config.flags);
  if (!config.function) return invalid("the launch names no function; get one from cudaGetFuncBySymbol");
  if (config.shared_bytes > std::numeric_limits<std::int32_t>::max())
    return invalid("no device has {} bytes of shared memory", config.shared_bytes);
  if (config.argument_count > 0 && (!config.arguments || !config.argument_sizes))
    return invalid("the launch has {} arguments, but no list of them or of their sizes",
                   config.argument_count);
  std::vector<Parameter> layout;
  std::uint32_t offset = 0;
  for (std::uint64_t i = 0; i < config.argument_count; ++i) {
    const std::uint32_t bytes = config.argument_sizes[i];
    if (!config.arguments[i] || bytes == 0) return invalid("argument {} is null, or has no size", i + 1);
    if (bytes > kMostArgumentBytes - offset)
      return invalid("the arguments take more than {} bytes", kMostArgumentBytes);
    layout.push_back({offset, bytes});
    offset += bytes;
  }
  return layout;
}

Outcome<> check_arguments(const std::vector<Parameter>& given, const std::vector<Parameter>& wanted,
                          const std::string& symbol) {
  if (given.size() != wanted.size())
    return invalid("{} takes {} arguments, not {}", demangle(symbol), wanted.size(), given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (given[i].bytes >= wanted[i].bytes) continue;
    return invalid("argument {} of {} has {} bytes, not {}", i + 1, demangle(symbol), wanted[i].bytes,
                   given[i].bytes);
  }
  return {};
}

runtime::LaunchTerms terms_of(runtime::Runtime& runtime, const longhaul_launch_config& config) {
  runtime::LaunchTerms terms = runtime.launcher().default_terms();
  terms.strict |= (config.flags & LONGHAUL_LAUNCH_STRICT) != 0;
  terms.may_run_whole = false;  // Only a job can be paused and cancelled.
  if (config.slice_ns == 0 || terms.slicing.mode != run_folder::Slicing::Mode::Timed) return terms;
  // A launch may shorten the slices that `longhaul run` asks for, but not lengthen them.
  const Duration longest =
      runtime.settings().run_folder.empty() ? slicing::kLongestSlice : terms.slicing.length;
  terms.slicing.length = Duration(std::min<std::uint64_t>(config.slice_ns, longest.count()));
  return terms;
}

// Asks the launcher for the route, and turns one that cannot be taken into the library's error.
Outcome<runtime::Route> route_of(runtime::Runtime& runtime, const JobContext::Found& found,
                                 const runtime::Launch& launch, const runtime::LaunchTerms& terms) {
  runtime::OriginalKernel& kernel = found.kernel->original;
  const std::string& symbol = kernel.identity()->name;
  const auto code_not_found = found.refusal ? slicing::Reason::of(*found.refusal) : slicing::Reason{};
  runtime::Launch routed = launch;
  if (found.refusal) routed.obstacle = &code_not_found;
  runtime::Route route = runtime::Launcher::route(*found.kernel, routed, terms);
  if (route.is_sliced()) return route;

  if (route.method == runtime::Method::Invalid || kernel.breaks_a_limit(launch)) {
    const CUresult fault = runtime::fault_in(runtime.api(), kernel.context()->handle);
    if (const auto healthy = check_cuda(runtime.api(), fault, "an earlier kernel"); !healthy)
      return tl::unexpected(healthy.error());
    const auto& [x, y, z] = launch.grid;
    const auto& [width, height, depth] = launch.block;
    return tl::unexpected(Failure{
        LONGHAUL_ERROR_INVALID,
        fmt::format("this device cannot launch {} as {}x{}x{} {}blocks of {}x{}x{} threads, with {} bytes of "
                    "dynamic shared memory",
                    demangle(symbol), x, y, z, launch.cooperative ? "cooperating " : "", width, height, depth,
                    launch.dynamic_shared_bytes),
        CUDA_ERROR_INVALID_VALUE});
  }
  if (!route.is_forbidden) return route;
  runtime.launcher().refuse(*route.stats, terms);
  return tl::unexpected(
      Failure{LONGHAUL_ERROR_NOT_SLICED, demangle(symbol) + " " + describe_forbidden(*route.stats)});
}

// Records the fence in the program's stream. If there are hooks, that stream may have held work, and the
// record is then held behind it.
CUresult record_fence(runtime::Runtime& runtime, const runtime::Stream& stream,
                      const std::shared_ptr<JobFence>& fence) {
  const auto record = [&api = runtime.api(), fence](CUstream in) {
    const CUresult result = api.cuEventRecord(fence->event.get(), in);
    fence->state = result == CUDA_SUCCESS ? JobFence::State::Recorded : JobFence::State::Dropped;
    return result;
  };
  const auto drop = [fence](CUstream /*unused*/, CUresult /*why*/) {
    fence->state = JobFence::State::Dropped;
  };
  runtime.timer().end_group();
  using DirectCall = runtime::Scheduler::DirectCall;
  if (const DirectCall direct(runtime.scheduler(), stream, DirectCall::When::OnlyNow); direct)
    return record(stream.handle);
  return runtime.scheduler().submit(stream, std::make_unique<runtime::Call>(record, drop));
}

bool waiters_sleep(const driver::Driver& api) {
  unsigned flags = 0;
  return api.cuCtxGetFlags(&flags) == CUDA_SUCCESS &&
         (flags & CU_CTX_SCHED_MASK) == CU_CTX_SCHED_BLOCKING_SYNC;
}

}  // namespace

Outcome<std::shared_ptr<JobControl>> launch_job(runtime::Runtime& runtime,
                                                const longhaul_launch_config& config) {
  const driver::Driver& api = runtime.api();
  const auto given = check_config(config);
  if (!given) return tl::unexpected(given.error());
  const auto context = JobContext::current(runtime);
  if (!context) return tl::unexpected(context.error());
  const auto stream = runtime::Stream::describe(api, static_cast<CUstream>(config.stream), false);
  if (stream.capturing) return invalid("a job cannot be captured into a graph; launch it on another stream");
  CUcontext handle = (*context)->handle();
  if (stream.context != handle) {
    return check_cuda(api, runtime::fault_in(api, handle), "an earlier kernel")
        .and_then([]() -> Outcome<std::shared_ptr<JobControl>> {
          return invalid("the stream is not one of the current device's, or would break into a capture");
        });
  }
  // The scope keeps the driver calls below from invalidating another stream's capture.
  const driver::ContextScope scope(api, handle);

  const runtime::Launch launch = {.function = static_cast<CUfunction>(config.function),
                                  .grid = std::to_array(config.grid),
                                  .block = std::to_array(config.block),
                                  .dynamic_shared_bytes = static_cast<std::uint32_t>(config.shared_bytes),
                                  .cooperative = (config.flags & LONGHAUL_LAUNCH_COOPERATIVE) != 0,
                                  .arguments = const_cast<void**>(config.arguments)};
  const auto found = (*context)->find_kernel(launch.function, config.host_function);
  if (!found) return tl::unexpected(found.error());
  const runtime::LaunchTerms terms = terms_of(runtime, config);
  auto route = route_of(runtime, *found, launch, terms);
  if (!route) return tl::unexpected(route.error());
  const auto* wanted =
      route->is_sliced() ? &route->parameters() : found->kernel->original.parameters_if_valid(launch);
  const std::vector<Parameter>& layout = wanted ? *wanted : *given;
  const std::string& symbol = route->stats->symbol();
  auto ready = check_arguments(*given, layout, symbol);
  if (ready) ready = check_cuda(api, runtime.scheduler().errors().lasting(handle), "an earlier kernel");
  if (!ready) return tl::unexpected(ready.error());

  const auto own_stream = (*context)->stream_for(stream);
  if (!own_stream) return tl::unexpected(own_stream.error());
  auto event = (*context)->take_event();
  if (!event) return tl::unexpected(event.error());
  const auto fence = std::make_shared<JobFence>(*context, std::move(*event));
  ready = check_cuda(api, record_fence(runtime, stream, fence), "cuEventRecord");
  if (!ready) return tl::unexpected(ready.error());

  auto control = std::make_shared<JobControl>(
      runtime, handle, *own_stream, symbol, (config.flags & LONGHAUL_LAUNCH_PAUSED) != 0, waiters_sleep(api));
  auto operation = std::make_unique<JobOperation>(runtime, control, *own_stream, fence);
  operation->describe(launch, found->kernel, std::move(*route), terms, layout);
  const CUresult submitted = runtime.scheduler().submit((*own_stream)->stream, std::move(operation));
  return check_cuda(api, submitted, "queueing the job").map([&] { return control; });
}

}  // namespace longhaul::api
