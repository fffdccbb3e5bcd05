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
                       .method = std::string(row.method()),
                       .launches = row.counts.launches,
                       .slices = row.counts.slices,
                       .suspensions = row.counts.suspensions,
                       .times = {sliced[row.symbol], unsliced[row.symbol]}});
  }
  return kernels;
}

GpuTimes total_times(const AllStats& stats) {
  return {total_time(stats.by_default), total_time(stats.unsliced)};
}

std::vector<std::string> untested_slicing(const Rows& forced) {
  bool has_thread_jobs = false;
  bool has_suspended = false;
  bool has_block_jobs = false;
  bool has_cut_grid = false;
  for (const run_folder::StatsRow& row : forced) {
    const run_folder::Counts& counts = row.counts;
    has_thread_jobs |= counts.thread_jobs > 0;
    has_suspended |= counts.suspensions > 0;
    has_block_jobs |= counts.block_jobs > 0;
    has_cut_grid |= counts.block_jobs > 0 && counts.slices > counts.launches;
  }
  std::vector<std::string> notes;
  if (has_thread_jobs && !has_suspended) {
    notes.emplace_back(
        "No thread suspended, because none ran long enough to reach a safepoint. The rewritten kernels "
        "ran, but saving and resuming were not tested; a larger input may do that.");
  }
  if (has_block_jobs && !has_cut_grid) {
    notes.emplace_back(
        "Each launch that was sliced by blocks ended in its first slice, so cutting a grid was not tested; a "
        "larger input may do that.");
  }
  return notes;
}

std::string why_nothing_was_sliced(const Rows& rows) {
  if (std::ranges::any_of(rows, [](const auto& row) { return !row.refusal && row.counts.launches > 0; }))
    return "";
  const auto refused = std::ranges::find_if(rows, [](const auto& row) { return row.refusal.has_value(); });
  if (refused == rows.end())
    return "The program launched no CUDA kernel, so there was nothing to check. OpenCL and OptiX are not "
           "covered.";
  return fmt::format("No kernel was sliced, so there was nothing to check. For {}: {}. To fix: {}.",
                     short_name(refused->symbol), refused->refusal->reason, refused->refusal->cure);
}

}  // namespace longhaul::check
