#pragma once

#include <array>
#include <memory>
#include <optional>

#include "runtime/jobs/job.h"
#include "runtime/ordering/track.h"
#include "runtime/slicers/threads/companion.h"

namespace longhaul::runtime {

// Runs a job's slices on a track whose lane is reserved. The context must be current for every call.
class DeviceRunner : public SliceRunner {
 public:
  // The time of a chained slice for which none is known.
  static constexpr Duration kUntimed{1};

  // How the first slice is launched. Timing itself costs a chained launch up to a few microseconds.
  enum class First : std::uint8_t { Alone, Chained, ChainedAndTimed };

  DeviceRunner(const Context& context, const Companion& companion, Track& track,
               const std::array<std::uint32_t, 3>& block, First first, Duration expected_time)
      : context_(context),
        api_(context.api),
        companion_(companion),
        track_(track),
        block_(block),
        how_(first),
        expected_time_(expected_time) {}

  Result<std::uint32_t> start(slicing::SlicePlan& plan, Duration length) override;
  Progress poll() override;
  Result<void> read(std::uint64_t offset, std::span<std::byte> bytes) override;

 private:
  Result<std::uint32_t> start_in_chain(slicing::SlicePlan& plan, Duration length);
  Result<void> mirror_constants();
  Result<void> prepare_arena(const slicing::SliceLaunch& slice);
  Result<void> launch(const slicing::SliceLaunch& slice);
  Progress poll_chain(std::uint64_t number);
  Progress failure(CUresult result, Error cause);

  const Context& context_;
  const driver::Driver& api_;
  const Companion& companion_;
  Track& track_;
  std::array<std::uint32_t, 3> block_;
  First how_;
  Duration expected_time_;  // Of a chained slice.
  bool first_ = true;
  std::optional<std::uint64_t> number_in_chain_;  // Of the running slice.
  Result<void> followed_;                         // An error that came after the launch itself.
};

}  // namespace longhaul::runtime
