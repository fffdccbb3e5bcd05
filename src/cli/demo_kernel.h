// The CUDA program that `longhaul demo` runs. Its kernel is written in PTX, so that nobody needs nvcc for it.
#pragma once

#include "base/result.h"

namespace longhaul::cli {

constexpr int kDemoKilledExitCode = 3;

// Launches one long kernel through the driver API, as a user's program would, and prints its answer. Returns
// 0 if that is the answer which the host computes, and kDemoKilledExitCode if a watchdog killed the launch.
Result<int> run_demo_kernel();

}  // namespace longhaul::cli
