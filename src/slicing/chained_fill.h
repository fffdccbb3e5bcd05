// ChainedFill is a memset kernel that can join a chain of launches (protocol.h). Like a chained slice, it
// does nothing unless the job before it has finished. The driver's memset would run even after an unfinished
// job, so the host would first have to wait for that job's status, with the device idle.
#pragma once

#include <cstdint>
#include <string>

#include "slicing/slice_plan.h"

namespace longhaul::slicing {

// This struct is the fill kernel's one parameter. The kernel works with any one-dimensional grid.
struct ChainedFill {
  static constexpr const char* kKernel = "__longhaul_fill";
  static constexpr std::uint32_t kBytesAtOnce = 16;  // A thread writes this many bytes in each iteration.

  static std::string ptx();

  // Appends the fill to a chain, as SlicePlan::next_in_chain does for a job. The fill cannot be the first
  // launch of a chain, so `previous` must describe a launch. It describes the fill afterwards.
  void join(std::uint64_t own_status, PreviousSlice& previous);

  std::uint64_t address = 0;
  std::uint64_t end = 0;
  std::uint32_t word = 0;  // The fill repeats this pattern, aligned to addresses that are multiples of 4.
  std::uint32_t previous_work_indices = 0;
  std::uint64_t previous_status = 0;
  std::uint64_t status = 0;
};

}  // namespace longhaul::slicing
