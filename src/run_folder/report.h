// Turns the statistics of a run's kernels into its report.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "run_folder/run_stats.h"

namespace longhaul::run_folder {

// Returns one row for each kernel, with the sum of its counts and its first refusal. Kernels keep the order
// in which they first appear.
std::vector<StatsRow> merge_by_kernel(std::span<const StatsRow> rows);

// Returns the JSON of `longhaul run --report`, with one entry for each kernel. A kernel counts as sliced only
// if all of its launches were.
std::string render_report(std::span<const StatsRow> rows);

}  // namespace longhaul::run_folder
