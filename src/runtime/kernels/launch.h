// Describes a kernel launch as the program asked for it, whichever driver call it came through. It points
// into the program's memory, so it is valid only during that call. See saved_launch.h for one that lasts.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "driver/driver.h"
#include "slicing/manifest.h"
#include "slicing/reasons.h"

namespace longhaul::runtime {

struct Launch {
  CUfunction function = nullptr;
  std::array<std::uint32_t, 3> grid = {1, 1, 1};
  std::array<std::uint32_t, 3> block = {1, 1, 1};
  std::uint32_t dynamic_shared_bytes = 0;
  CUstream stream = nullptr;
  bool per_thread = false;  // The null stream means the per-thread default stream.
  bool cooperative = false;
  void** arguments = nullptr;
  void** extra = nullptr;
  // If it is set, it says why this launch cannot be sliced, even though its kernel might be.
  const slicing::Reason* obstacle = nullptr;
  std::span<const CUlaunchAttribute> attributes;
  // Launches with different numbers here never share a companion's copy of the __constant__ variables.
  std::uint32_t constant_set = 0;
  std::optional<std::array<std::uint32_t, 3>> cluster;  // It is set if the launch gives a size of cluster.

  std::uint64_t block_count() const { return std::uint64_t{grid[0]} * grid[1] * grid[2]; }
  std::uint64_t threads_per_block() const { return std::uint64_t{block[0]} * block[1] * block[2]; }

  // Reads the attributes of cuLaunchKernelEx, and sets `obstacle` if one rules slicing out. Attributes that
  // affect only speed are no obstacle, and neither are those that let the launch overlap with other work.
  void take_attributes(std::span<const CUlaunchAttribute> given);
  // Returns the attributes that each slice is launched with: those of the cluster, the priority, the access
  // policy and the carve-out.
  std::vector<CUlaunchAttribute> slice_attributes() const;
  // Returns the events that the launch's attributes record.
  std::vector<CUevent> events() const;
  // Returns the other attributes.
  std::vector<CUlaunchAttribute> attributes_without_events() const;
  // Returns whether the attributes are plain values, so that the launch can be copied and made later.
  bool can_be_held() const;

  // Gives the launch to the driver. It ignores `per_thread` and `extra`.
  CUresult issue(const driver::Driver& api) const;

  // Copies the arguments into one parameter buffer. Returns nothing if they do not match the kernel.
  std::optional<std::vector<std::byte>> pack_arguments(const slicing::Manifest& manifest) const;
  // Does the same for a given layout. The buffer has at least `bytes` bytes.
  std::optional<std::vector<std::byte>> pack_arguments(const std::vector<slicing::Parameter>& layout,
                                                       std::size_t bytes = 0) const;
};

}  // namespace longhaul::runtime
