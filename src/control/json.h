// Runs, long kernels and traces, described for programs.
#pragma once

#include <string>
#include <vector>

#include "control/runs.h"
#include "run_folder/trace.h"

namespace longhaul::control {

// What `longhaul status --json` prints.
std::string status_json(const std::vector<Run>& runs);

// One of its runs.
std::string run_json(const RunStatus& run);

// One line of `longhaul run --progress json`.
std::string progress_json(const LongKernel& kernel);

// In Chrome's trace event format, which Perfetto opens. Each job is an event, with its slices inside it.
std::string trace_json(run_folder::TraceContents trace);

}  // namespace longhaul::control
