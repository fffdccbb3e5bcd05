// A launch as the program asked for it, whichever entry point it came through.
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
  bool per_thread = false;  // What the null stream means.
  bool cooperative = false;
  void** arguments = nullptr;
  void** extra = nullptr;
  const slicing::Reason* obstacle = nullptr;  // Why this launch cannot be sliced, even if its kernel can.
  std::span<const CUlaunchAttribute> attributes;

  std::uint64_t block_count() const { return std::uint64_t{grid[0]} * grid[1] * grid[2]; }
  std::uint64_t threads_per_block() const { return std::uint64_t{block[0]} * block[1] * block[2]; }

  // Hints that change only speed are dropped.
  void take_attributes(std::span<const CUlaunchAttribute> given);
  // Those that its attributes record.
  std::vector<CUevent> events() const;
  // Whether its attributes are plain values, which can be copied.
  bool can_be_held() const;

  // The kernel's parameter buffer. Empty if the arguments cannot be those of this kernel.
  std::optional<std::vector<std::byte>> pack_arguments(const slicing::Manifest& manifest) const;
  // The same, in a layout that the driver gave.
  std::optional<std::vector<std::byte>> pack_arguments(const std::vector<slicing::Parameter>& layout,
                                                       std::size_t bytes = 0) const;
};

}  // namespace longhaul::runtime
