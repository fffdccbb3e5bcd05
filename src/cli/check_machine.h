// What `longhaul check` must know about the device that it runs on.
#pragma once

#include <string>

#include "check/outcome.h"
#include "cli/run/device.h"

namespace longhaul::cli {

// Both are as typed. Without --watchdog, the CPU device takes its watchdog from the environment.
std::string watchdog_to_simulate(const std::string& device, const std::string& watchdog);

// On a GPU it starts the driver in a child, which takes a moment.
check::Machine describe_machine(const RunDevice& device);

}  // namespace longhaul::cli
