#include "runtime/timing/duration_history.h"

#include <algorithm>

namespace longhaul::runtime {
namespace {

constexpr int kBriefLaunchesInSlice = 64;
// A launch also seems slow if the driver loads its code, or if the host is delayed between the two events. So
// a slow launch is forgotten after this many brief ones in a row.
constexpr int kBriefToForget = 32;

}  // namespace

Duration DurationHistory::longest_brief() const { return slice_ / kBriefLaunchesInSlice; }

void DurationHistory::remember(const run_folder::KernelStats& kernel, std::uint64_t blocks, Duration time) {
  History& history = histories_[&kernel];
  if (time > longest_brief()) {
    history.least_slow = std::min(history.least_slow, blocks);
    if (time > slice_) history.least_long = std::min(history.least_long, blocks);
    history.brief_in_a_row = 0;
    return;
  }
  history.most_brief = std::max(history.most_brief, blocks);
  history.longest_brief = std::max(history.longest_brief, time);
  if (blocks >= history.least_slow && ++history.brief_in_a_row == kBriefToForget) {
    history.least_slow = history.least_long;
    history.brief_in_a_row = 0;
  }
}

std::optional<Duration> DurationHistory::time_if_brief(const run_folder::KernelStats& kernel,
                                                       std::uint64_t blocks) {
  const History& history = histories_[&kernel];
  if (blocks > history.most_brief || blocks >= history.least_slow) return std::nullopt;
  return history.longest_brief;
}

}  // namespace longhaul::runtime
