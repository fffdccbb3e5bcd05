// Sets a command up to run under longhaul's hooks, on one device or the other.
#pragma once

#include <string>

#include "base/result.h"
#include "platform/process.h"

namespace longhaul::cli {

// `watchdog` is as typed, or empty.
Result<void> check_watchdog(const std::string& watchdog, bool cpu_device);

Result<void> use_gpu(platform::Command& command);

// `program` is the path of the file that the command runs.
Result<void> use_cpu_device(platform::Command& command, const std::string& program,
                            const std::string& watchdog);

}  // namespace longhaul::cli
