// The `threads` method. Each slice is a launch of the companion, whose threads suspend at safepoints and save
// themselves in the arena. slicing::SlicePlan says what to launch, and this class makes the driver's calls.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "runtime/jobs/slicer.h"
#include "runtime/slicers/threads/companion_cache.h"
#include "slicing/slice_plan.h"

namespace longhaul::runtime {

// Passes the status of a slice that has ended to `plan`, and describes that slice. `time` is how long it
// took.
Slicer::Progress absorb_status(slicing::SlicePlan& plan,
                               std::span<const std::byte, slicing::kStatusBytes> status, Duration time);

class ThreadSlicer : public Slicer {
 public:
  // `parameters` is the original kernel's parameter buffer. `context` must outlive the slicer.
  ThreadSlicer(const Context& context, CompanionLaunch launch, std::span<const std::byte> parameters)
      : context_(context),
        api_(context.api),
        companion_(std::move(launch.companion)),
        block_(launch.shape.block),
        attributes_(std::move(launch.attributes)),
        unstarted_(companion_->manifest(), launch.shape, parameters) {}

  std::size_t state_bytes() const override { return unstarted_.arena_bytes(); }
  Duration longest_slice() const override { return slicing::kLongestSlice; }
  bool can_chain(Duration length) const override { return unstarted_.can_chain(length); }

  void begin(DeviceStream& stream, FirstSlice first, Duration expected_time) override;
  Result<std::uint32_t> launch_slice(Duration length) override;
  Progress poll() override;
  Result<slicing::Survey> survey() override;

  bool can_launch_rest() const override { return true; }
  Result<void> launch_rest() override;

  void keep_state_at(CUdeviceptr address) override { own_arena_ = address; }
  SlicerCode code() const override;
  std::vector<std::uint64_t> save() const override { return plan_->save(); }
  bool restore(std::span<const std::uint64_t> words) override { return plan_->restore(words); }

 private:
  CUdeviceptr arena() const { return own_arena_.value_or(stream_->workspace().arena); }
  Result<std::uint32_t> launch_in_chain(Duration length);
  Result<void> mirror_constants();
  Result<void> prepare_arena(const slicing::SliceLaunch& slice);
  Result<void> launch(const slicing::SliceLaunch& slice);
  Progress poll_chain(std::uint64_t number);
  bool is_slice_running();
  Progress failure(CUresult result, Error cause);

  const Context& context_;
  const driver::Driver& api_;
  std::shared_ptr<const Companion> companion_;
  std::array<std::uint32_t, 3> block_;
  std::vector<CUlaunchAttribute> attributes_;
  slicing::SlicePlan unstarted_;

  // begin() sets the rest afresh.
  DeviceStream* stream_ = nullptr;
  std::optional<slicing::SlicePlan> plan_;
  FirstSlice how_ = FirstSlice::Alone;
  Duration expected_time_{};
  bool is_first_ = true;
  std::optional<CUdeviceptr> own_arena_;
  std::optional<std::uint64_t> number_in_chain_;  // It is set while the running slice is chained.
  bool is_draining_ = false;                      // After `late_error_`, an event marks the end of the slice.
  Result<void> late_error_;                       // It holds an error that poll() must report.
};

}  // namespace longhaul::runtime
