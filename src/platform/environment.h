#pragma once

#include <optional>
#include <string>

namespace longhaul::platform {

std::optional<std::string> get_environment(const std::string& name);

// Removes the variable when `value` is empty. Unsafe while another thread reads the environment.
void set_environment(const std::string& name, const std::optional<std::string>& value);

}  // namespace longhaul::platform
