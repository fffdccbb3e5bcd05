#include "runtime/launches/held_launch.h"

#include <utility>

#include "base/log.h"
#include "runtime/jobs/forcing.h"
#include "runtime/jobs/job_owner.h"
#include "runtime/kernels/tap.h"
#include "runtime/slicers/threads/device_runner.h"

namespace longhaul::runtime {
namespace {

// A chain saves only some microseconds a launch.
constexpr Duration kLongestChained = std::chrono::milliseconds(1);

Stream destination(const Track& track) {
  Stream stream = track.program_stream();
  if (track.is_diverted()) stream = {.context = stream.context, .handle = track.stream()};
  return stream;
}

class UnslicedLaunch : public Operation {
 public:
  UnslicedLaunch(const LaunchServices& services, std::shared_ptr<Kernel> kernel, Tally& tally,
                 SavedLaunch launch)
      : services_(services), kernel_(std::move(kernel)), tally_(tally), launch_(std::move(launch)) {}

  CUresult issue(Track& track) override {
    if (!services_.watch.has_room(destination(track))) return CUDA_ERROR_NOT_READY;
    const auto launch = [&] { return launch_.launch(kernel_->context()->api, track.stream()); };
    return services_.watch.run({&tally_}, destination(track), [&] {
      const CUresult result = launch();
      const std::uint32_t shared_bytes = launch_.shape().dynamic_shared_bytes;
      if (result != CUDA_ERROR_INVALID_VALUE || shared_bytes == 0) return result;
      const std::lock_guard lock(services_.attributes);
      return kernel_->launch_with_room(shared_bytes, launch);
    });
  }

 private:
  const LaunchServices& services_;
  std::shared_ptr<Kernel> kernel_;
  Tally& tally_;
  SavedLaunch launch_;
};

class SlicedLaunch : public Operation {
 public:
  SlicedLaunch(const LaunchServices& services, std::shared_ptr<Kernel> kernel, Kernel::Route route,
               SavedLaunch launch)
      : services_(services),
        kernel_(std::move(kernel)),
        route_(std::move(route)),
        launch_(std::move(launch)),
        plan_(route_.companion->manifest(), route_.shape, launch_.packed()),
        watch_(services.supervision, *route_.tally, services.owner),
        forced_(services.settings.forces_suspensions && is_sampled(kernel_->number_job())) {}

  ~SlicedLaunch() override {
    if (job_ && job_->has_suspended()) {
      kernel_->remember_time(Duration::max());
    } else if (job_ && job_->last_slice_time() > DeviceRunner::kUntimed) {
      kernel_->remember_time(job_->last_slice_time());
    }
  }

  bool can_join_chain(const Track& track) const override {
    return track.can_extend_chain(plan_.arena_bytes()) && is_worth_chaining();
  }

  bool join_chain(Track& track) override { return start(track, true).has_value(); }

  CUresult issue(Track& track) override {
    job_.reset();
    tapped_ = tap && !services_.owner && tap->wants_job();
    if (const auto reserved = track.reserve(kernel_->context(), tapped_ ? 0 : plan_.arena_bytes()); !reserved)
      return pass(track, slicing::reasons::kNoMemory.because(reserved.error().message).value());
    const auto started = start(track, !tapped_ && is_worth_chaining());
    if (started) return CUDA_SUCCESS;
    // The original mostly fails too: the context has faulted, or the block is not the size that it demands.
    log_debug("{}: {}", kernel_->identity()->name, started.error().message);
    return pass(track, slicing::reasons::kDriverError.because(started.error().message).value());
  }

  Job* job() override { return job_ ? &*job_ : nullptr; }

 private:
  // A chain pays only for jobs that end in their first slice. Under stress it is there to be tested.
  bool is_worth_chaining() const {
    const Slicing& slicing = services_.settings.slicing;
    return (slicing.mode == Slicing::Mode::Stress || kernel_->last_time() <= kLongestChained) &&
           plan_.can_chain(forced_ ? forced_length(0, slicing.length) : slicing.length) && watch_.may_chain();
  }

  Result<void> start(Track& track, bool chained) {
    using First = DeviceRunner::First;
    const First in_chain =
        services_.settings.reports || services_.settings.trace ? First::ChainedAndTimed : First::Chained;
    auto runner = std::make_unique<DeviceRunner>(*kernel_->context(), *route_.companion, track,
                                                 route_.shape.block, chained ? in_chain : First::Alone,
                                                 std::min(kernel_->last_time(), kLongestChained));
    Job& job = job_.emplace(plan_, follow(std::move(runner), track), services_.settings.slicing.length,
                            *route_.tally, watch_, [] { return std::chrono::steady_clock::now(); });
    if (forced_) job.force_suspensions();
    Result<void> started;
    const auto launch = [&] { return (started = job.start(chained)).has_value(); };
    if (chained && services_.settings.checked && services_.settings.reports) {
      services_.watch.time_chained(*route_.tally, destination(track), launch);
    } else {
      launch();
    }
    if (!started) job_.reset();
    if (started && !std::exchange(counted_, true)) route_.tally->count_launch();
    return started;
  }

  std::unique_ptr<SliceRunner> follow(std::unique_ptr<SliceRunner> runner, Track& track) {
    if (!tapped_) return runner;
    return tap->follow(std::move(runner), *route_.companion, track.lane(), watch_);
  }

  CUresult pass(Track& track, const slicing::Refusal& refusal) {
    const auto original = [&] { return launch_.launch(kernel_->context()->api, track.stream()); };
    if (kernel_->context()->has_faulted()) return original();
    if (services_.owner) services_.owner->on_unsliced(refusal);
    const slicing::Reason why = slicing::Reason::of(refusal);
    const bool forbidden = services_.settings.strict && !kernel_->is_provably_short(launch_.shape());
    if (forbidden && why.code == slicing::reasons::kNoMemory.code)
      return services_.refuse(kernel_->tally(&why));
    Tally* tally = nullptr;
    const CUresult result = services_.watch.run_suspect(destination(track), original,
                                                        [&] { return tally = &kernel_->tally(&why); });
    return tally && forbidden ? services_.refuse(*tally) : result;
  }

  const LaunchServices& services_;
  std::shared_ptr<Kernel> kernel_;
  Kernel::Route route_;
  SavedLaunch launch_;
  slicing::SlicePlan plan_;
  JobWatch watch_;
  bool forced_;
  std::optional<Job> job_;
  bool counted_ = false;
  bool tapped_ = false;
};

}  // namespace

SavedLaunch::SavedLaunch(const Launch& launch, const std::vector<slicing::Parameter>& layout,
                         std::vector<std::byte> packed)
    : shape_(launch),
      attributes_(launch.attributes.begin(), launch.attributes.end()),
      layout_(&layout),
      packed_(std::move(packed)) {
  shape_.arguments = shape_.extra = nullptr;
  shape_.attributes = {};
}

CUresult SavedLaunch::launch(const driver::Driver& api, CUstream stream) {
  std::vector<void*> arguments;
  arguments.reserve(layout_->size());
  for (const slicing::Parameter& parameter : *layout_) arguments.push_back(packed_.data() + parameter.offset);
  const auto& [grid_x, grid_y, grid_z] = shape_.grid;
  const auto& [block_x, block_y, block_z] = shape_.block;
  const unsigned shared = shape_.dynamic_shared_bytes;
  if (!attributes_.empty()) {
    const CUlaunchConfig config = {grid_x,
                                   grid_y,
                                   grid_z,
                                   block_x,
                                   block_y,
                                   block_z,
                                   shared,
                                   stream,
                                   attributes_.data(),
                                   static_cast<unsigned>(attributes_.size())};
    return api.cuLaunchKernelEx(&config, shape_.function, arguments.data(), nullptr);
  }
  if (shape_.cooperative) {
    return api.cuLaunchCooperativeKernel(shape_.function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                         shared, stream, arguments.data());
  }
  return api.cuLaunchKernel(shape_.function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared,
                            stream, arguments.data(), nullptr);
}

std::unique_ptr<Operation> unsliced_launch(const LaunchServices& services, std::shared_ptr<Kernel> kernel,
                                           Tally& tally, SavedLaunch launch) {
  return std::make_unique<UnslicedLaunch>(services, std::move(kernel), tally, std::move(launch));
}

std::unique_ptr<Operation> sliced_launch(const LaunchServices& services, std::shared_ptr<Kernel> kernel,
                                         Kernel::Route route, SavedLaunch launch) {
  return std::make_unique<SlicedLaunch>(services, std::move(kernel), std::move(route), std::move(launch));
}

}  // namespace longhaul::runtime
