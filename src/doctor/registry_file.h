#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "doctor/facts.h"

namespace longhaul::doctor {

// Whether a value of this name does, or was likely meant to.
bool bears_on_watchdog(std::string_view name);

// The values that may bear on the watchdog, in order, from a .reg file, a snippet of one, commands that set
// them, or the output of `reg query` or PowerShell. `name` is for messages and sources.
Result<std::vector<RegistryValue>> parse_registry(std::string_view text, const std::string& name);

}  // namespace longhaul::doctor
