// The part of Runtime that decides what becomes of each launch.
#include <utility>

#include "base/demangle.h"
#include "base/log.h"
#include "runtime/device_runner.h"
#include "runtime/runtime.h"

namespace longhaul::runtime {
namespace {

using Operation = Scheduler::Operation;

Result<void> start_job(Operation& operation, Kernel& kernel, const Kernel::Route& route,
                       rewrite::SlicePlan plan, LanePool::Lease lane, CUstream stream,
                       Duration slice_length) {
  auto runner = std::make_unique<DeviceRunner>(kernel.context(), route.companion, std::move(lane),
                                               route.shape.block, stream);
  auto job = std::make_unique<Job>(std::move(plan), std::move(runner), slice_length, *route.tally,
                                   [] { return std::chrono::steady_clock::now(); });
  if (auto started = job->start(); !started) return started;
  route.tally->count_launch();
  operation.hand_over(std::move(job));
  return {};
}

}  // namespace

CUresult Runtime::launch(const Launch& launch, const Original& original) {
  const Stream stream = Stream::describe(api_, launch.stream, launch.per_thread);
  // The CUDA runtime may answer the driver's error by making a context and trying again.
  if (!stream.context) return original();
  const auto found = find_kernel(stream.context, launch.function);
  if (!found) {
    const CUresult result = original();
    if (result == CUDA_SUCCESS) log_warning("a kernel is not sliced: {}", found.error().message);
    return result;
  }

  Kernel& kernel = **found;
  const Reason* obstacle = stream.capturing ? &reasons::kInGraph : launch.obstacle;
  if (settings_.slicing.mode == Slicing::Mode::Off) obstacle = &reasons::kOff;
  if (obstacle) return run_unsliced(kernel, kernel.tally(obstacle), launch, stream, original);

  const Kernel::Route route = kernel.route(launch, attribute_epoch_);
  if (route.companion) return run_sliced(kernel, route, launch, stream, original);
  if (route.tally) return run_unsliced(kernel, *route.tally, launch, stream, original);
  return run_suspect(kernel, reasons::kInvalidLaunch, stream, original);
}

CUresult Runtime::run_sliced(Kernel& kernel, const Kernel::Route& route, const Launch& launch,
                             const Stream& stream, const Original& original) {
  const auto parameters = launch.pack_arguments(route.companion->manifest());
  if (!parameters) return run_suspect(kernel, reasons::kInvalidLaunch, stream, original);
  rewrite::SlicePlan plan(route.companion->manifest(), route.shape, *parameters);

  std::optional<Operation> operation(std::in_place, scheduler_, stream, Operation::Kind::StartsJob);
  if (const CUresult error = scheduler_.error_of(stream.context); error != CUDA_SUCCESS) return error;
  Result<LanePool::Lease> lane = [&] {
    const driver::ContextScope scope(api_, stream.context);
    return kernel.context()->lanes.acquire(plan.arena_bytes());
  }();
  if (!lane) {
    operation.reset();
    const Refusal refusal = reasons::kNoMemory.because(lane.error().message).value();
    Tally* tally = kernel.pass_unless_faulted(refusal).tally;
    return tally ? run_unsliced(kernel, *tally, launch, stream, original) : original();
  }

  const auto started = start_job(*operation, kernel, route, std::move(plan), std::move(*lane), stream.handle,
                                 settings_.slicing.length);
  operation.reset();
  if (!started) {
    // The original mostly fails too: the context has faulted, or the block is not the size that it demands.
    log_debug("{}: {}", kernel.identity()->name, started.error().message);
    return run_suspect(kernel, Reason::of(reasons::kDriverError.because(started.error().message).value()),
                       stream, original);
  }
  background_.wake();
  return CUDA_SUCCESS;
}

CUresult Runtime::run_unsliced(Kernel& kernel, Tally& tally, const Launch& launch, const Stream& stream,
                               const Original& original) {
  if (settings_.strict && !kernel.is_provably_short(launch)) return refuse(tally);
  return stream.capturing ? original() : run_watched({&tally}, stream, original);
}

// A launch that should fail goes to the driver, even under --strict, so that the program gets the native
// error.
CUresult Runtime::run_suspect(Kernel& kernel, const Reason& why, const Stream& stream,
                              const Original& original) {
  const Operation operation(scheduler_, stream);
  const auto timing = watch_.begin(stream);
  const CUresult result = original();
  if (result != CUDA_SUCCESS) {
    watch_.end(timing, stream, {});
    return result;
  }
  Tally& tally = kernel.tally(&why);
  tally.count_launch();
  watch_.end(timing, stream, {&tally});
  background_.wake();
  return settings_.strict ? refuse(tally) : result;
}

CUresult Runtime::run_watched(UnslicedWatch::Kernels kernels, const Stream& stream,
                              const Original& original) {
  const Operation operation(scheduler_, stream);
  if (const CUresult error = scheduler_.error_of(stream.context); error != CUDA_SUCCESS) return error;
  const bool anyone_cares = settings_.slicing.patience() || !settings_.ledger_folder.empty();
  if (kernels.empty() || !anyone_cares) return original();

  const auto timing = watch_.begin(stream);
  const CUresult result = original();
  if (result != CUDA_SUCCESS) kernels.clear();
  for (Tally* kernel : kernels) kernel->count_launch();
  watch_.end(timing, stream, std::move(kernels));
  background_.wake();
  return result;
}

CUresult Runtime::launch_graph(CUgraphExec graph, const Stream& stream, const Original& original) {
  const Graphs::Launches launches = graphs_.launches_of(graph);
  if (!stream.context || stream.capturing) return original();
  UnslicedWatch::Kernels kernels;
  const Reason& why = settings_.slicing.mode == Slicing::Mode::Off ? reasons::kOff : reasons::kInGraph;
  for (const Launch& launch : launches ? std::span(*launches) : std::span<const Launch>()) {
    const auto kernel = find_kernel(stream.context, launch.function);
    if (!kernel) break;
    kernels.push_back(&(*kernel)->tally(&why));
    if (settings_.strict && !(*kernel)->is_provably_short(launch)) return refuse(*kernels.back());
  }
  return run_watched(std::move(kernels), stream, original);
}

CUresult Runtime::launch_deprecated(std::span<const CUfunction> functions, const Original& original) {
  if (const CUresult error = synchronise(); error != CUDA_SUCCESS) return error;
  std::vector<Tally*> kernels;
  for (CUfunction function : functions) {
    const auto identity = registry_.identify(function);
    kernels.push_back(&ledger_.row((identity ? identity : nameless_)->name, &reasons::kOldLaunch));
    if (settings_.strict) return refuse(*kernels.back());
  }
  const CUresult result = original();
  if (result != CUDA_SUCCESS) return result;
  for (Tally* kernel : kernels) {
    kernel->count_launch();
    kernel->count_time(std::nullopt);
    // Nothing times these launches, so the warning cannot wait for a long one.
    if (settings_.slicing.patience() && is_first_mention(*kernel)) {
      log_warning("{} is not sliced: {}", demangle(kernel->symbol()), kernel->explanation());
    }
  }
  return result;
}

CUresult Runtime::refuse(const Tally& tally) {
  if (is_first_mention(tally)) {
    log_error("--strict forbids launching {}, which cannot be sliced: {}", demangle(tally.symbol()),
              tally.explanation());
    ledger_.mark_failed();
  }
  return CUDA_ERROR_NOT_PERMITTED;
}

bool Runtime::is_first_mention(const Tally& tally) {
  const std::lock_guard lock(mutex_);
  return mentioned_.insert(tally.symbol()).second;
}

}  // namespace longhaul::runtime
