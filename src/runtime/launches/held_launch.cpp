#include "runtime/launches/held_launch.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/log.h"
#include "runtime/jobs/forcing.h"
#include "runtime/launches/launcher.h"
#include "runtime/launches/timed_work.h"

namespace longhaul::runtime {
namespace {

// A chain saves only some microseconds a launch, so a kernel that takes longer than this is not chained.
constexpr Duration kLongestChained = std::chrono::milliseconds(1);

class UnslicedLaunch : public TimedWork {
 public:
  UnslicedLaunch(LaunchTimer& timer, std::shared_ptr<Kernel> kernel, Route route, SavedLaunch launch)
      : TimedWork(timer, {route.stats}, launch.shape().block_count()),
        kernel_(std::move(kernel)),
        route_(std::move(route)),
        launch_(std::move(launch)) {}

  Work work() const override { return route_.work(); }

  Filling filling() override {
    if (!filling_) filling_ = work() == Work::Waiter ? find_filling() : Filling::LeavesRoom;
    return *filling_;
  }

 private:
  CUresult launch(CUstream stream) override {
    const auto original = [&] { return launch_.launch(kernel_->original.context()->api, stream); };
    const CUresult result = original();
    const std::uint32_t shared_bytes = launch_.shape().dynamic_shared_bytes;
    const bool lacks_room =
        result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
    if (!lacks_room || shared_bytes == 0) return result;
    return kernel_->original.launch_with_room(shared_bytes, original);
  }

  // A kernel counts as filling the device if it takes over half of it. One without PTX may or may not spin.
  Filling find_filling() {
    OriginalKernel& original = kernel_->original;
    const Launch& shape = launch_.shape();
    const auto lock = original.lock();
    const auto resident = original.accepts(shape) ? original.resident_blocks(shape).value_or(0) : 0;
    if (shape.block_count() <= resident / 2) return Filling::LeavesRoom;
    const std::optional<bool> spins = original.may_spin();
    if (!spins) return Filling::Fills;
    return *spins ? Filling::FillsAndMaySpin : Filling::LeavesRoom;
  }

  std::shared_ptr<Kernel> kernel_;
  Route route_;  // `launch_` may refer to its list of parameters.
  SavedLaunch launch_;
  std::optional<Filling> filling_;
};

class SlicedLaunch : public Operation {
 public:
  SlicedLaunch(const LaunchServices& services, std::shared_ptr<Kernel> kernel, Route route,
               const LaunchTerms& terms, SavedLaunch launch)
      : services_(services),
        kernel_(std::move(kernel)),
        original_(kernel_->original),
        stats_(*route.stats),
        terms_(terms),
        launch_(std::move(launch)),
        method_(route.slicing_method()),
        why_not_threads_(route.why_not_threads),
        slicer_(route.take_slicer(*original_.context(), launch_, block_terms())),
        watch_(services.control, stats_, method_, terms.owner),
        forced_(services.settings.forces_suspensions && is_sampled(original_.number_job())) {}

  ~SlicedLaunch() override {
    if (has_begun()) {
      original_.remember_time(Duration::max());
    } else if (job_ && job_->last_slice_time() > Slicer::kUntimed) {
      original_.remember_time(job_->last_slice_time());
    }
  }

  std::shared_ptr<OriginalKernel> sliced_kernel() const override { return {kernel_, &original_}; }

  bool can_join_chain(const DeviceStream& stream) const override {
    return stream.can_extend_chain(slicer_->state_bytes()) && is_worth_chaining();
  }

  bool join_chain(DeviceStream& stream) override { return start(stream, true).has_value(); }

  CUresult issue(DeviceStream& stream) override {
    job_.reset();
    is_checkpointed_ = services_.checkpoints && !terms_.owner &&
                       method_ == run_folder::SlicingMethod::Threads && services_.checkpoints->wants_job();
    const auto reserved =
        is_checkpointed_ ? stream.reserve(original_.context(), 0) : reserve_what_fits(stream);
    if (!reserved) return fall_back(stream, slicing::reasons::kNoMemory, reserved.error());
    const auto started = start(stream, !is_checkpointed_ && is_worth_chaining());
    if (started) return CUDA_SUCCESS;
    // The original will usually fail too, because the context has faulted or the kernel demands another block
    // size.
    log_debug("{}: {}", original_.identity()->name, started.error().message);
    return fall_back(stream, slicing::reasons::kDriverError, started.error());
  }

  Job* job() override { return job_ ? &*job_ : nullptr; }

  bool can_run_unsliced() override { return may_unslice(original_, terms_) && !is_checkpointed_; }

  bool yields_to_stall() override {
    return can_run_unsliced() &&
           should_unslice(original_, services_, has_begun() ? job_->spinning() : Spinning::Perhaps) &&
           (!has_begun() || original_.may_spin().value_or(true));
  }

  CUresult issue_unsliced(DeviceStream& stream) override {
    const bool was_withdrawn = has_begun();
    job_.reset();
    if (!was_withdrawn)
      return services_.launcher.fall_back(original_, terms_, launch_, stream,
                                          slicing::reasons::kStalledCall.refusal());
    original_.stats(&slicing::reasons::kStalledCall).count_time(std::nullopt);
    const Result<void> launched = slicer_->launch_rest();
    if (!launched) log_debug("{}: {}", original_.identity()->name, launched.error().message);
    return launched ? CUDA_SUCCESS : CUDA_ERROR_LAUNCH_FAILED;
  }

 private:
  bool has_begun() const { return job_ && job_->has_suspended(); }

  BlockSlicer::Terms block_terms() {
    const run_folder::Settings& settings = services_.settings;
    return {.patience = terms_.slicing.patience(),
            .on_long_block = [this] { services_.launcher.name_long_block(stats_, why_not_threads_, terms_); },
            .needs_times = (settings.reports || settings.trace) && !settings.checked,
            .waiters = terms_.waiters};
  }

  // With little memory free, the job runs fewer blocks at once. That would hang blocks that wait for each
  // other.
  Result<void> reserve_what_fits(DeviceStream& stream) {
    Result<void> reserved = stream.reserve(original_.context(), slicer_->state_bytes());
    while (!reserved && slicer_->state_bytes() > ArenaMemory::kSmallestBytes &&
           original_.may_spin() == false && slicer_->shrink())
      reserved = stream.reserve(original_.context(), slicer_->state_bytes());
    return reserved;
  }

  // Chaining helps only jobs that end in their first slice. --slice stress chains all jobs, to test chains.
  bool is_worth_chaining() const {
    const auto& [mode, length] = terms_.slicing;
    return (mode == run_folder::Slicing::Mode::Stress || original_.last_time() <= kLongestChained) &&
           slicer_->can_chain(forced_ ? forced_length(0, length) : length) && watch_.may_chain();
  }

  Result<void> start(DeviceStream& stream, bool chained) {
    using First = Slicer::FirstSlice;
    const run_folder::Settings& settings = services_.settings;
    const First in_chain = settings.reports || settings.trace ? First::ChainedAndTimed : First::Chained;
    slicer_->begin(stream, chained ? in_chain : First::Alone,
                   std::min(original_.last_time(), kLongestChained));
    Job& job = job_.emplace(*slicer_, terms_.slicing.length, stats_, watch_, steady_now);
    if (is_checkpointed_) job.set_hooks(services_.checkpoints->hooks_for_job(watch_));
    if (forced_) job.force_suspensions();
    Result<void> started;
    const auto launch = [&] { return (started = job.start(chained)).has_value(); };
    if (chained && settings.checked && settings.reports) {
      services_.timer.time_chained(stats_, stream.destination(), launch);
    } else {
      launch();
    }
    if (!started) job_.reset();
    if (started && !std::exchange(is_counted_, true)) stats_.count_launch(method_);
    return started;
  }

  CUresult fall_back(const DeviceStream& stream, const slicing::Reason& why, const Error& cause) {
    return services_.launcher.fall_back(original_, terms_, launch_, stream,
                                        why.because(cause.message).value());
  }

  const LaunchServices& services_;
  std::shared_ptr<Kernel> kernel_;
  OriginalKernel& original_;
  run_folder::KernelStats& stats_;
  LaunchTerms terms_;
  SavedLaunch launch_;
  run_folder::SlicingMethod method_;
  slicing::Reason why_not_threads_;
  std::unique_ptr<Slicer> slicer_;
  JobWatch watch_;
  bool forced_;
  std::optional<Job> job_;
  bool is_counted_ = false;
  bool is_checkpointed_ = false;
};

}  // namespace

bool may_unslice(const OriginalKernel& kernel, const LaunchTerms& terms) {
  return !terms.owner && !terms.strict && !kernel.is_relocated();
}

bool should_unslice(const OriginalKernel& kernel, const LaunchServices& services, Spinning evidence) {
  if (evidence != Spinning::Perhaps) return evidence == Spinning::Likely;
  return !services.settings.timeout && !services.control.has_requests() &&
         !kernel.context()->may_have_watchdog();
}

std::unique_ptr<Operation> held_launch(const LaunchServices& services, std::shared_ptr<Kernel> kernel,
                                       Route route, const LaunchTerms& terms, SavedLaunch launch) {
  if (route.is_sliced())
    return std::make_unique<SlicedLaunch>(services, std::move(kernel), std::move(route), terms,
                                          std::move(launch));
  return std::make_unique<UnslicedLaunch>(services.timer, std::move(kernel), std::move(route),
                                          std::move(launch));
}

}  // namespace longhaul::runtime
