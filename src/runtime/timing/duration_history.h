// Remembers how long each kernel's unsliced launches took, so as to predict whether the next will be *brief*,
// which is a small fraction of a slice. LaunchTimer does not time brief launches one by one.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "base/duration.h"
#include "run_folder/run_stats.h"

namespace longhaul::runtime {

// One thread at a time may use it.
class DurationHistory {
 public:
  explicit DurationHistory(Duration slice) : slice_(slice) {}

  void remember(const run_folder::KernelStats& kernel, std::uint64_t blocks, Duration time);
  // Returns the time to expect of a launch, if it should be brief. That is so if a launch with at least as
  // many blocks was brief, and none with as few was slow.
  std::optional<Duration> time_if_brief(const run_folder::KernelStats& kernel, std::uint64_t blocks);

 private:
  // A launch is brief if it takes no longer than this.
  Duration longest_brief() const;

  static constexpr std::uint64_t kNever = ~std::uint64_t{0};

  // The first three are sizes of grids, in blocks: the largest that was brief, the smallest that was not, and
  // the smallest that outlasted a slice.
  struct History {
    std::uint64_t most_brief = 0;
    std::uint64_t least_slow = kNever;
    std::uint64_t least_long = kNever;  // Unlike `least_slow`, this is never forgotten.
    int brief_in_a_row = 0;
    Duration longest_brief{};
  };

  Duration slice_;
  std::unordered_map<const run_folder::KernelStats*, History> histories_;
};

}  // namespace longhaul::runtime
