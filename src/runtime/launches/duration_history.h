#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "base/duration.h"
#include "run_folder/run_stats.h"

namespace longhaul::runtime {

// Remembers how long each kernel's unsliced launches took, so as to tell whether the next will be brief. One
// thread at a time may use it.
class DurationHistory {
 public:
  explicit DurationHistory(Duration slice) : slice_(slice) {}

  // A launch is brief if it takes no longer than this.
  Duration longest_brief() const;

  void remember(const run_folder::KernelStats& kernel, std::uint64_t blocks, Duration time);
  // Returns the time to expect of a launch, if the kernel has been brief with as many blocks and not slow
  // with as few.
  std::optional<Duration> time_if_brief(const run_folder::KernelStats& kernel, std::uint64_t blocks);

 private:
  static constexpr std::uint64_t kNever = ~std::uint64_t{0};

  // The first three are numbers of blocks.
  struct History {
    std::uint64_t most_brief = 0;
    std::uint64_t least_slow = kNever;
    std::uint64_t least_long = kNever;  // That launch outlasted a slice, which is never forgotten.
    int brief_in_a_row = 0;
    Duration longest_brief{};
  };

  Duration slice_;
  std::unordered_map<const run_folder::KernelStats*, History> histories_;
};

}  // namespace longhaul::runtime
