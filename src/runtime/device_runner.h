#pragma once

#include <array>
#include <memory>

#include "runtime/companion.h"
#include "runtime/job.h"

namespace longhaul::runtime {

// Runs a job's first slice in the program's stream, behind the work that is there, and the others in the
// lane's.
class DeviceRunner : public SliceRunner {
 public:
  DeviceRunner(std::shared_ptr<Context> context, std::shared_ptr<const Companion> companion,
               LanePool::Lease lane, const std::array<std::uint32_t, 3>& block, CUstream first_stream);

  std::uint64_t arena() const override { return lane_->arena; }
  Result<void> start(const rewrite::SliceLaunch& slice) override;
  Progress poll() override;

 private:
  Result<void> prepare_arena(const rewrite::SliceLaunch& slice, CUstream stream);
  Result<void> launch(const rewrite::SliceLaunch& slice, CUstream stream);
  Progress failure(Error cause);

  std::shared_ptr<Context> context_;  // Before `lane_`, whose pool it owns.
  std::shared_ptr<const Companion> companion_;
  LanePool::Lease lane_;
  const driver::Driver& api_;
  std::array<std::uint32_t, 3> block_;
  CUstream first_stream_;  // Null once the first slice is launched.
  Result<void> followed_;  // An error that came after the launch itself.
};

}  // namespace longhaul::runtime
