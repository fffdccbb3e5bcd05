// Each kernel's counts and times, from the statistics of a check's runs.
#pragma once

#include <string>
#include <vector>

#include "check/outcome.h"
#include "run_folder/run_stats.h"

namespace longhaul::check {

// Each is empty if its run was not made.
struct AllStats {
  std::vector<run_folder::StatsRow> forced;
  // These two are of the timed runs.
  std::vector<run_folder::StatsRow> by_default;
  std::vector<run_folder::StatsRow> unsliced;
};

std::vector<KernelOutcome> kernel_outcomes(const AllStats& stats);
GpuTimes total_times(const AllStats& stats);

// Returns a note for each method that ran in the forced run, but was never put to the test.
std::vector<std::string> untested_slicing(const std::vector<run_folder::StatsRow>& forced);

// Empty if some launch was sliced.
std::string why_nothing_was_sliced(const std::vector<run_folder::StatsRow>& rows);

}  // namespace longhaul::check
