// The part of Runtime that decides what becomes of each launch.
#include <utility>

#include "base/demangle.h"
#include "base/log.h"
#include "runtime/runtime.h"

namespace longhaul::runtime {

using When = Scheduler::Turn::When;

std::optional<Duration> Runtime::short_enough() const {
  if (settings_.slicing.mode != Slicing::Mode::Timed || settings_.forces_suspensions) return std::nullopt;
  return settings_.slicing.length;
}

CUresult Runtime::launch(const Launch& launch, const Original& original) {
  const Stream stream = Stream::describe(api_, launch.stream, launch.per_thread);

  for (CUevent event : launch.events()) events_.before_record(event, stream.capturing);
  // The CUDA runtime may answer the driver's error by making a context and trying again.
  if (!stream.context || stream.capturing) return original();
  if (const CUresult error = scheduler_.error_of(stream.context); error != CUDA_SUCCESS) return error;
  const auto found = find_kernel(stream.context, launch.function);
  if (!found) {
    watch_.end_run();
    const Scheduler::Turn turn(scheduler_, stream, When::AfterWaiting);
    const CUresult result = original();
    if (result == CUDA_SUCCESS) log_warning("a kernel is not sliced: {}", found.error().message);
    return result;
  }

  const std::shared_ptr<Kernel>& kernel = *found;
  const slicing::Reason* obstacle =
      settings_.slicing.mode == Slicing::Mode::Off ? &slicing::reasons::kOff : launch.obstacle;
  // Asking about a kernel makes the driver load it, which it would otherwise do between the launch's events.
  if (obstacle && settings_.checked) kernel->parameters_if_valid(launch, attribute_epoch_);
  if (obstacle) return run_unsliced(kernel, kernel->tally(obstacle), launch, stream, original);

  // Under --strict an invalid launch must still get the driver's error, which takes the checks below.
  if (Tally* tally = kernel->never_sliced(); tally && !settings_.strict)
    return run_unsliced(kernel, *tally, launch, stream, original);

  Kernel::Route route =
      kernel->route(launch, attribute_epoch_, supervision_.holds_launches() ? std::nullopt : short_enough());
  if (route.is_short) {
    if (const Scheduler::Turn turn(scheduler_, stream, When::OnlyNow); turn && watch_.has_room(stream))
      return watch_.run(*route.tally, launch.block_count(), stream, original);
    route = kernel->route(launch, attribute_epoch_, std::nullopt);  // The companion can join a chain.
  }
  if (!route.companion && route.tally) return run_unsliced(kernel, *route.tally, launch, stream, original);
  watch_.end_run();
  auto packed = route.companion ? launch.pack_arguments(route.companion->manifest()) : std::nullopt;
  if (!packed) return run_suspect(*kernel, launch, stream, original);
  SavedLaunch saved(launch, route.companion->manifest().parameters, std::move(*packed));
  return scheduler_.submit(stream, sliced_launch(services_, kernel, std::move(route), std::move(saved)));
}

CUresult Runtime::run_unsliced(const std::shared_ptr<Kernel>& kernel, Tally& tally, const Launch& launch,
                               const Stream& stream, const Original& original) {
  if (settings_.strict && !kernel->is_provably_short(launch)) return refuse(tally);
  if (const Scheduler::Turn turn(scheduler_, stream, When::OnlyNow); turn && watch_.has_room(stream))
    return watch_.run(tally, launch.block_count(), stream, original);
  watch_.end_run();

  const auto* layout = launch.can_be_held() ? kernel->parameters_if_valid(launch, attribute_epoch_) : nullptr;
  if (auto packed = layout ? launch.pack_arguments(*layout) : std::nullopt) {
    return scheduler_.submit(
        stream, unsliced_launch(services_, kernel, tally, SavedLaunch(launch, *layout, std::move(*packed))));
  }
  if (kernel->breaks_a_limit(launch)) return expect_rejection(original());
  const Scheduler::Turn turn(scheduler_, stream, When::AfterWaiting);
  watch_.wait_for_room(stream);
  return watch_.run({&tally}, stream, original);
}

// A launch that should fail goes to the driver, even under --strict, so that the program gets the native
// error.
CUresult Runtime::run_suspect(Kernel& kernel, const Launch& launch, const Stream& stream,
                              const Original& original) {
  if (scheduler_.has_work_before(stream) && kernel.breaks_a_limit(launch))
    return expect_rejection(original());
  const Scheduler::Turn turn(scheduler_, stream, When::AfterWaiting);
  Tally* tally = nullptr;
  const CUresult result = watch_.run_suspect(
      stream, original, [&] { return tally = &kernel.tally(&slicing::reasons::kInvalidLaunch); });
  return tally && settings_.strict ? refuse(*tally) : result;
}

CUresult Runtime::launch_deprecated(std::span<const CUfunction> functions, const Original& original) {
  if (const CUresult error = synchronise(); error != CUDA_SUCCESS) return error;
  std::vector<Tally*> kernels;
  for (CUfunction function : functions) {
    const auto identity = registry_.identify(function);
    kernels.push_back(&ledger_.row((identity ? identity : nameless_)->name, &slicing::reasons::kOldLaunch));
    if (settings_.strict) return refuse(*kernels.back());
  }
  const CUresult result = original();
  if (result != CUDA_SUCCESS) return result;
  for (Tally* kernel : kernels) {
    kernel->count_whole_launch();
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
