#include "check/kernel_outcomes.h"

#include <algorithm>
#include <map>

#include "base/demangle.h"
#include "run_folder/report.h"

namespace longhaul::check {
namespace {

using Rows = std::vector<run_folder::StatsRow>;

// A kernel's time is unknown if some of its launches were in a graph that was timed as a whole.
std::map<std::string, std::optional<Duration>> times_by_kernel(const Rows& rows) {
  std::map<std::string, std::optional<Duration>> times;
  for (const run_folder::StatsRow& row : run_folder::merge_by_kernel(rows)) {
    if (row.counts.untimed == 0) times[row.symbol] = Duration(row.counts.event_ns);
  }
  return times;
}

std::optional<Duration> total_time(const Rows& rows) {
  Duration total{};
  for (const run_folder::StatsRow& row : rows) total += Duration(row.counts.event_ns + row.counts.graph_ns);
  return rows.empty() ? std::nullopt : std::optional(total);
}

}  // namespace

std::vector<KernelOutcome> kernel_outcomes(const AllStats& stats) {
  auto sliced = times_by_kernel(stats.by_default);
  auto unsliced = times_by_kernel(stats.unsliced);
  std::vector<KernelOutcome> kernels;
  for (const run_folder::StatsRow& row : run_folder::merge_by_kernel(stats.forced)) {
    kernels.push_back({.symbol = row.symbol,
                       .unsliced_because = row.refusal ? row.refusal->reason : "",
                       .launches = row.counts.launches,
                       .suspensions = row.counts.suspensions,
                       .times = {sliced[row.symbol], unsliced[row.symbol]}});
  }
  return kernels;
}

GpuTimes total_times(const AllStats& stats) {
  return {total_time(stats.by_default), total_time(stats.unsliced)};
}

std::string why_nothing_was_sliced(const Rows& rows) {
  if (std::ranges::any_of(rows, [](const auto& row) { return !row.refusal && row.counts.launches > 0; }))
    return "";
  const auto refused = std::ranges::find_if(rows, [](const auto& row) { return row.refusal.has_value(); });
  if (refused == rows.end())
    return "The program launched no CUDA kernel, so there was nothing to check. OpenCL and OptiX are not "
           "covered.";
  return fmt::format("No kernel was sliced, so there was nothing to check. For {}: {}. To fix: {}.",
                     demangle(refused->symbol), refused->refusal->reason, refused->refusal->cure);
}

}  // namespace longhaul::check
