// Bounds the time of a kernel's launches from their arguments, before they run (rewrite/cost/formula.h).
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>

#include "rewrite/cost/formula.h"
#include "runtime/kernels/original_kernel.h"

namespace longhaul::runtime {

// The caller must hold the original's lock.
class LaunchCost {
 public:
  // `original` must outlive this object.
  explicit LaunchCost(OriginalKernel& original);

  // Call this before the program gets any managed memory.
  static void note_managed_memory();

  // Returns work that no thread of the launch exceeds, or nothing if there is no bound. The kernel's module
  // must be known.
  std::optional<rewrite::Work> work(const Launch& launch);
  // Bounds the time of this many of the launch's blocks, if each thread does `work`.
  rewrite::TimeBound time(const rewrite::Work& work, const Launch& launch, std::uint64_t blocks,
                          std::uint32_t resident_blocks);

 private:
  const std::optional<rewrite::CostFormula>& formula();

  OriginalKernel& original_;
  rewrite::DeviceSpeed speed_;
  bool has_read_formula_ = false;
  std::optional<rewrite::CostFormula> formula_;
  // Most launches repeat a recent one in all that the formula reads. The newest is first.
  std::deque<std::pair<rewrite::CostFormula::Inputs, std::optional<rewrite::Work>>> recent_;
};

}  // namespace longhaul::runtime
