#pragma once

#include <span>
#include <string>
#include <vector>

#include "run_folder/run_stats.h"

namespace longhaul::run_folder {

// One row for each kernel, in the order of their first rows, with the first reason not to slice it.
std::vector<StatsRow> merge_by_kernel(std::span<const StatsRow> rows);

// The JSON of `longhaul run --report`, with one entry for each symbol. A kernel counts as sliced only if all
// of its launches were.
std::string render_report(std::span<const StatsRow> rows);

}  // namespace longhaul::run_folder
