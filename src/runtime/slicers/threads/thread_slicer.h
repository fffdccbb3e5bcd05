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

class ThreadSlicer : public SavableSlicer {
 public:
  // `parameters` is the original kernel's parameter buffer. `context` must outlive the slicer.
  ThreadSlicer(const Context& context, CompanionLaunch launch, std::span<const std::byte> parameters)
      : context_(context),
        api_(context.api),
        companion_(std::move(launch.companion)),
        block_(launch.shape.block),
        attributes_(std::move(launch.attributes)),
        unstarted_(companion_->manifest(), launch.shape, parameters),
        runner_(context, companion_->manifest().kernel, companion_->constants()) {}

  std::size_t state_bytes() const override { return unstarted_.arena_bytes(); }
  bool shrink() override;
  Duration longest_slice() const override { return slicing::kLongestSlice; }
  bool can_chain(Duration length) const override { return unstarted_.can_chain(length); }

  void begin(DeviceStream& stream, FirstSlice first, Duration expected_time) override;
  Result<std::uint32_t> launch_slice(Duration length) override;
  Progress poll() override;
  Result<slicing::Survey> survey() override;

  Result<void> launch_rest() override;

  void keep_state_at(CUdeviceptr address) override { own_arena_ = address; }
  SlicerCode code() const override;
  std::vector<std::uint64_t> save() const override { return plan_->save(); }
  bool restore(std::span<const std::uint64_t> words) override { return plan_->restore(words); }

 private:
  CUdeviceptr arena() const { return own_arena_.value_or(runner_.workspace().arena); }
  Result<void> prepare_arena(const slicing::SliceLaunch& slice);
  Result<void> launch(const slicing::SliceLaunch& slice);

  const Context& context_;
  const driver::Driver& api_;
  std::shared_ptr<const Companion> companion_;
  std::array<std::uint32_t, 3> block_;
  std::vector<CUlaunchAttribute> attributes_;
  slicing::SlicePlan unstarted_;
  SliceRunner runner_;

  // begin() sets the rest afresh.
  std::optional<slicing::SlicePlan> plan_;
  std::optional<CUdeviceptr> own_arena_;
};

}  // namespace longhaul::runtime
