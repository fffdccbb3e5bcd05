#pragma once

#include <chrono>
#include <functional>

#include "differential/harness/original.h"
#include "rewrite/rewrite.h"
#include "slicing/slice_plan.h"

namespace longhaul::differential {

struct SlicedRun {
  Output output;
  std::uint64_t slices = 0;
  std::uint64_t suspensions = 0;
};

// A rewritten kernel, printed, loaded as a second module and bound to its original, which must outlive it.
class Companion {
 public:
  // A job that needs more slices than this counts as a livelock.
  static constexpr std::uint64_t kMostSlices = 20'000;

  static Result<Companion> load(const Original& original, const rewrite::RewrittenKernel& rewritten);

  slicing::JobShape shape(const Dim3& grid) const;

  // Runs a whole job in an arena that starts full of `garbage`.
  Result<SlicedRun> run(const Dim3& grid, const std::function<std::chrono::nanoseconds()>& next_length,
                        std::uint8_t garbage) const;

 private:
  Companion(const Original& original, slicing::Manifest manifest)
      : original_(&original), manifest_(std::move(manifest)) {}
  Result<void> fill_bindings() const;
  Result<void> mirror_constants() const;
  Result<void> launch(slicing::SliceLaunch slice) const;
  Result<void> run_chained_slice(slicing::SlicePlan& plan, std::uint64_t arena,
                                 std::chrono::nanoseconds length) const;
  Result<void> run_slice(slicing::SlicePlan& plan, std::uint64_t arena,
                         std::chrono::nanoseconds length) const;

  const Original* original_;
  slicing::Manifest manifest_;
  ModuleId module_ = 0;
  KernelFit fit_;
};

}  // namespace longhaul::differential
