// Reads the commands with which people set a registry value: `reg add` and `reg delete`, and PowerShell's
// Set-ItemProperty, New-ItemProperty and Remove-ItemProperty.
#pragma once

#include <optional>
#include <string_view>

#include "doctor/facts.h"

namespace longhaul::doctor {

// Returns nothing if the line has no such command. The value has no name if the command names none, no
// source, and no number unless its data is a decimal or a 0x number that fits its type.
std::optional<RegistryValue> read_registry_command(std::string_view line);

}  // namespace longhaul::doctor
