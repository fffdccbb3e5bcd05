// What a GPU worker owns in the current context, and the launches that fit in it.
#pragma once

#include <cstdint>
#include <string>

#include "driver/driver.h"
#include "ranges/request.h"
#include "runtime/device/owned.h"

namespace longhaul::ranges {

struct Grid {
  longhaul_chunk_launch launch{};
  std::uint32_t blocks = 0;

  // The indices of the sampled block.
  longhaul_chunk sample() const;
};

// For a GPU that holds `resident` threads at once. It fills in no pointer.
Grid plan_grid(const longhaul_chunk& chunk, std::uint64_t resident, std::uint32_t random);

class GpuMemory {
 public:
  // How many launches may be unfinished at once. They run in turn, so only their results need separate room.
  static constexpr std::size_t kSlots = 2;

  GpuMemory(const driver::Driver& api, std::uint32_t value_bytes) : api_(api), value_bytes_(value_bytes) {}

  Outcome<> allocate();

  CUstream stream() const { return stream_.get(); }
  std::uint64_t resident_threads() const { return resident_; }
  std::uint64_t largest_chunk() const;

  void attach(longhaul_chunk_launch& launch, std::size_t slot) const;
  std::string value(std::size_t slot) const { return {results() + 2 * slot * value_bytes_, value_bytes_}; }
  std::string sampled_value(std::size_t slot) const {
    return {results() + (2 * slot + 1) * value_bytes_, value_bytes_};
  }

 private:
  const char* results() const { return static_cast<const char*>(results_.get()); }

  const driver::Driver& api_;
  std::size_t value_bytes_;
  std::uint64_t resident_ = 0;
  runtime::OwnedStream stream_;
  runtime::DeviceMemory partials_;
  runtime::DeviceMemory arrivals_;
  runtime::PinnedMemory results_;  // The kernel writes to it through `mapped_results_`.
  CUdeviceptr mapped_results_ = 0;
};

}  // namespace longhaul::ranges
