// A memset that can join a chain (protocol.h). The driver's own would run even behind an unfinished job, so
// the host would have to wait for that job's status first, with the device idle.
#pragma once

#include <cstdint>
#include <string>

#include "slicing/slice_plan.h"

namespace longhaul::slicing {

// The kernel's one parameter. Launch it with any one-dimensional grid.
struct ChainedFill {
  static constexpr const char* kKernel = "__longhaul_fill";
  static constexpr std::uint32_t kBytesAtOnce = 16;  // For one thread.

  static std::string ptx();

  // As SlicePlan::next_in_chain, but a job must be before it.
  void join(std::uint64_t own_status, PreviousSlice& link);

  std::uint64_t address = 0;
  std::uint64_t end = 0;
  std::uint32_t word = 0;  // What each aligned word would hold if it lay wholly inside.
  std::uint32_t previous_turns = 0;
  std::uint64_t previous_status = 0;
  std::uint64_t status = 0;
};

}  // namespace longhaul::slicing
