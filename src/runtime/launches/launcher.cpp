#include "runtime/launches/launcher.h"

#include <atomic>
#include <utility>
#include <vector>

#include "base/demangle.h"
#include "base/log.h"
#include "runtime/device/stall_notice.h"
#include "runtime/launches/first_launch.h"
#include "runtime/launches/method_choice.h"
#include "runtime/ordering/rejection.h"

namespace longhaul::runtime {
namespace {

using When = Scheduler::DirectCall::When;
using Mode = run_folder::Slicing::Mode;

std::atomic<bool> slices_plain_launches = true;

// This is the rule of --strict: a launch that is not sliced is forbidden unless it is provably short.
// `kernel` is null for a launch whose shape is unknown or wrong, of which nothing can be proved.
bool is_forbidden(const LaunchTerms& terms, OriginalKernel* kernel = nullptr, const Launch& launch = {}) {
  return terms.strict && !(kernel && kernel->is_provably_short(launch));
}

}  // namespace

void Launcher::slice_only_library_jobs() { slices_plain_launches = false; }

bool Launcher::slice_all_launches() { return !slices_plain_launches.exchange(true); }

LaunchTerms Launcher::default_terms() const {
  const run_folder::Settings& settings = services_.settings;
  return {.slicing = slices_plain_launches ? settings.slicing : run_folder::Slicing{.mode = Mode::Off},
          .strict = settings.strict,
          .may_run_whole = settings.slicing.mode == Mode::Timed && !settings.forces_suspensions,
          .waiters = &scheduler_.waiters()};
}

Route Launcher::route(Kernel& kernel, const Launch& launch, const LaunchTerms& terms) {
  Route chosen = choose_method(kernel, launch, terms);
  chosen.is_forbidden = chosen.method == Method::Unsliced && is_forbidden(terms, &kernel.original, launch);
  return chosen;
}

std::unique_ptr<Operation> Launcher::hold(std::shared_ptr<Kernel> kernel, Route route,
                                          const LaunchTerms& terms, SavedLaunch launch) const {
  if (route.awaits_load())
    return first_launch(services_, std::move(kernel), std::move(route), terms, std::move(launch));
  return held_launch(services_, std::move(kernel), std::move(route), terms, std::move(launch));
}

CUresult Launcher::refuse(const run_folder::KernelStats& stats, const LaunchTerms& terms) {
  if (terms.owner) terms.owner->on_forbidden(stats);
  // A job of the library may be strict in a run without --strict. Then only its owner is told.
  if (is_forbidden(default_terms()) && is_first_mention(stats)) {
    log_error("--strict forbids launching {}, which cannot be sliced: {}", short_name(stats.symbol()),
              stats.explanation());
    run_stats_.mark_failed();
  }
  return CUDA_ERROR_NOT_PERMITTED;
}

CUresult Launcher::launch(const Launch& launch, const OriginalCall& original) {
  const Stream stream = Stream::describe(api_, launch.stream, launch.per_thread);
  for (CUevent event : launch.events()) events_.before_record(event, stream.capturing);
  // With no context, the driver's error must reach the CUDA runtime, which may then make a context and try
  // again. A launch that is being captured does not run, and is routed when its graph is launched.
  if (!stream.context || stream.capturing) return original();
  if (const CUresult error = scheduler_.errors().lasting(stream.context); error != CUDA_SUCCESS) return error;
  if (const CUresult error = admission_.check(stream.context); error != CUDA_SUCCESS) return error;
  const auto kernel = kernels_.find(stream.context, launch.function);
  if (kernel) return launch_kernel(*kernel, launch, stream, original);

  if (const CUresult error = admission_.admit(stream.context); error != CUDA_SUCCESS) return error;
  services_.timer.end_group();
  const Scheduler::DirectCall direct(scheduler_, stream, When::AfterWaiting, Work::Waiter);
  const CUresult result = original();
  if (result == CUDA_SUCCESS) log_warning("a kernel is not sliced: {}", kernel.error().message);
  return result;
}

CUresult Launcher::launch_kernel(const std::shared_ptr<Kernel>& kernel, const Launch& launch,
                                 const Stream& stream, const OriginalCall& original) {
  if (!kernel->was_launched.load(std::memory_order_relaxed)) before_first_launch(*kernel, launch);
  LaunchTerms terms = default_terms();
  if (obstacle_to(launch, terms)) {
    // Asking about the kernel makes the driver load it now. Otherwise the load would count in the launch's
    // time.
    if (services_.settings.checked) kernel->original.parameters_if_valid(launch);
  } else if (run_folder::KernelStats* stats = kernel->original.never_sliced();
             stats && !is_forbidden(terms)) {
    // This shortcut skips route(). A strict launch may not take it, since an invalid one must get the
    // driver's error and not a refusal.
    return launch_unsliced(kernel, {.method = Method::Unsliced, .stats = stats}, launch, stream, original);
  }

  Route chosen = route(*kernel, launch, terms);
  if (chosen.method == Method::Whole) {
    if (const auto result = try_direct(chosen, launch, stream, original)) return *result;
    // The launch must wait behind other work, and only as a job can it join a chain.
    // That is not worth a gated copy, since the kernels around it are seldom jobs.
    if (chosen.facts || !launch.can_be_held())
      return launch_unsliced(kernel, chosen, launch, stream, original);
    terms.may_run_whole = false;
    Route as_job = route(*kernel, launch, terms);
    if (!as_job.is_sliced()) return launch_unsliced(kernel, chosen, launch, stream, original);
    chosen = std::move(as_job);
    if (chosen.awaits_load()) chosen.method = Method::Whole;
  }
  if (chosen.is_forbidden) return refuse(*chosen.stats, terms);
  if (chosen.method == Method::Unsliced) return launch_unsliced(kernel, chosen, launch, stream, original);

  services_.timer.end_group();
  auto saved = chosen.method != Method::Invalid ? chosen.save(launch) : std::nullopt;
  if (!saved) return launch_invalid(kernel->original, launch, stream, original);
  auto held = hold(kernel, std::move(chosen), terms, std::move(*saved));
  if (launch.can_be_held()) return scheduler_.submit(stream, std::move(held));
  // An event that the launch would have signalled early is recorded after the whole kernel.
  Operations operations;
  operations.push_back(std::move(held));
  for (CUevent event : launch.events()) operations.push_back(events_.record(event, stream));
  return scheduler_.submit(stream, operations);
}

// The driver loads a CUkernel when it is first used. That load is made here, where jobs can go on meanwhile.
void Launcher::before_first_launch(Kernel& kernel, const Launch& launch) {
  OriginalKernel& original = kernel.original;
  if (kernel.was_launched.exchange(true)) return;
  if (!original.identity()->is_kernel) return original.note_local_memory();
  const driver::ContextScope scope(api_, original.context()->handle);
  loads_.load_kernel(launch.function, nullptr, [&] {
    const auto lock = original.lock();
    return original.accepts(launch) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

// Launches the original as soon as a pause or --duty allows. Returns nothing, and launches nothing, if it
// would have to wait for other work.
std::optional<CUresult> Launcher::try_direct(const Route& route, const Launch& launch, const Stream& stream,
                                             const OriginalCall& original) {
  if (const CUresult error = admission_.admit(stream.context); error != CUDA_SUCCESS) return error;
  const Scheduler::DirectCall direct(scheduler_, stream, When::OnlyNow, route.work());
  if (!direct || !services_.timer.has_room(stream)) return std::nullopt;
  return services_.timer.run(*route.stats, launch.block_count(), stream, original);
}

// Launches the original now if it can, and otherwise holds the launch. If the arguments cannot be copied, the
// calling thread waits for the earlier work instead.
CUresult Launcher::launch_unsliced(const std::shared_ptr<Kernel>& kernel, const Route& route,
                                   const Launch& launch, const Stream& stream, const OriginalCall& original) {
  if (const auto result = try_direct(route, launch, stream, original)) return *result;
  LaunchTimer& timer = services_.timer;
  timer.end_group();

  const auto* layout = launch.can_be_held() ? kernel->original.parameters_if_valid(launch) : nullptr;
  if (auto packed = layout ? launch.pack_arguments(*layout) : std::nullopt)
    return scheduler_.submit(
        stream, hold(kernel, route, default_terms(), SavedLaunch(launch, *layout, std::move(*packed))));
  if (kernel->original.breaks_a_limit(launch)) return expect_rejection(original(), run_stats_);
  const StallNotice notice("cuLaunchKernel", "its arguments or attributes cannot be copied");
  const Scheduler::DirectCall direct(scheduler_, stream, When::AfterWaiting, Work::Waiter);
  timer.wait_for_room(stream);
  return timer.run({route.stats}, stream, original);
}

// A launch that should fail goes to the driver, even under --strict, so that the program gets the native
// error.
CUresult Launcher::launch_invalid(OriginalKernel& kernel, const Launch& launch, const Stream& stream,
                                  const OriginalCall& original) {
  if (scheduler_.has_work_before(stream) && kernel.breaks_a_limit(launch))
    return expect_rejection(original(), run_stats_);
  const Scheduler::DirectCall direct(scheduler_, stream, When::AfterWaiting, Work::Waiter);
  run_folder::KernelStats* stats = nullptr;
  const CUresult result = services_.timer.run_suspect(
      stream, original, [&] { return stats = &kernel.stats(&slicing::reasons::kInvalidLaunch); });
  return stats && is_forbidden(default_terms()) ? refuse(*stats, default_terms()) : result;
}

CUresult Launcher::launch_deprecated(std::span<const CUfunction> functions, const OriginalCall& original) {
  CUcontext context = nullptr;
  api_.cuCtxGetCurrent(&context);
  if (const CUresult error = admission_.admit(context); error != CUDA_SUCCESS) return error;
  const StallNotice notice("a deprecated launch", "its arguments cannot be copied");
  if (const CUresult error = scheduler_.synchronise(); error != CUDA_SUCCESS) return error;
  const LaunchTerms terms = default_terms();
  std::vector<run_folder::KernelStats*> rows;
  for (CUfunction function : functions) {
    rows.push_back(&run_stats_.row(kernels_.identify(function)->name, &slicing::reasons::kOldLaunch));
    if (is_forbidden(terms)) return refuse(*rows.back(), terms);
  }
  const CUresult result = original();
  if (result != CUDA_SUCCESS) return result;
  for (run_folder::KernelStats* stats : rows) {
    stats->count_whole_launch();
    stats->count_time(std::nullopt);
    // Nothing times these launches, so the warning cannot wait for a long one.
    if (terms.slicing.patience() && is_first_mention(*stats))
      log_warning("{} is not sliced: {}", short_name(stats->symbol()), stats->explanation());
  }
  return result;
}

CUresult Launcher::fall_back(OriginalKernel& kernel, const LaunchTerms& terms, SavedLaunch& launch,
                             const DeviceStream& stream, const slicing::Refusal& refusal) {
  const auto original = [&] { return launch.launch(api_, stream.handle()); };
  if (kernel.context()->has_faulted()) return original();
  if (terms.owner) terms.owner->on_unsliced(refusal);
  const slicing::Reason why = slicing::Reason::of(refusal);
  const bool forbidden = is_forbidden(terms, &kernel, launch.shape());
  if (forbidden && why.code != slicing::reasons::kDriverError.code) return refuse(kernel.stats(&why), terms);
  // After a driver's error the original will most likely fail too, and the program should get that error.
  const Waiters::Issuing issuing(scheduler_.waiters(), stream.program_stream(), stream.handle());
  run_folder::KernelStats* stats = nullptr;
  const CUresult result = services_.timer.run_suspect(stream.destination(), original,
                                                      [&] { return stats = &kernel.stats(&why); });
  if (stats && why.code == slicing::reasons::kLoadBlocked.code && is_first_mention(*stats))
    log_warning("a launch of {} is not sliced: {}", short_name(stats->symbol()), stats->explanation());
  return stats && forbidden ? refuse(*stats, terms) : result;
}

void Launcher::name_long_block(run_folder::KernelStats& stats, const slicing::Reason& why,
                               const LaunchTerms& terms) {
  stats.count_long_block();
  stats.distrust_bound();
  const std::string what =
      fmt::format("a block of {} has run for more than {}, and only its grid can be cut: {}. To fix: {}",
                  short_name(stats.symbol()), format_duration(terms.slicing.length), why.reason, why.cure);
  if (terms.strict && terms.owner) terms.owner->on_long_block(what);
  const bool fails_run = is_forbidden(default_terms());
  if (fails_run) run_stats_.mark_failed();
  if (!is_first_mention(stats)) return;
  fails_run ? log_error("--strict fails the run, because {}", what) : log_warning("{}", what);
}

bool Launcher::is_first_mention(const run_folder::KernelStats& stats) {
  const std::lock_guard lock(mutex_);
  return mentioned_.insert(stats.symbol()).second;
}

}  // namespace longhaul::runtime
