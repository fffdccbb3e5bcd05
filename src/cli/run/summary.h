// What `longhaul run` writes and says once the program has ended.
#pragma once

#include "base/result.h"
#include "cli/commands.h"
#include "cli/run/device.h"
#include "control/runs.h"
#include "platform/process.h"

namespace longhaul::cli {

// A week's run must not end in finding that its report or trace cannot be written. This also retires older
// ones.
Result<void> start_outputs(const RunArguments& arguments);

// Whether the run may exit 0.
bool sum_up(const control::Run& run, const RunArguments& arguments, const RunDevice& device,
            platform::ExitStatus status);

}  // namespace longhaul::cli
