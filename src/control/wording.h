// Runs and long kernels, described for people. All text comes back fit for a terminal.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "control/runs.h"
#include "run_folder/run_stats.h"

namespace longhaul::control {

// "42s", "3m20s", "5h12m", "41 days", "12 years", "2.5 million years".
std::string format_span(double seconds);

std::string shorten(const std::string& text, std::size_t most_bytes);

// Empty if it cannot be known.
std::optional<double> seconds_left(const LongKernel& kernel);

// "12s elapsed, 34.0% done, 23s left"
std::string describe_progress(const LongKernel& kernel);

// For the first of `kernels`, in at most `columns` characters of ASCII.
std::string progress_line(const std::vector<LongKernel>& kernels, std::size_t columns);

// "3m20s elapsed, 1,204,000 launches at 6,020/s, GPU 87% busy, saved 41s ago, top kernel step(float*)"
std::string describe_run(const RunProgress& progress);

// The same, in at most `columns` characters of ASCII.
std::string progress_line(const RunProgress& progress, std::size_t columns);

// The lines of `--summary`, for rows that are merged by kernel.
std::vector<std::string> summary_table(std::vector<run_folder::StatsRow> kernels);

// What `longhaul status` prints.
std::string status_text(const std::vector<Run>& runs);

}  // namespace longhaul::control
