#pragma once

#include <optional>
#include <string>

namespace longhaul::platform {

std::optional<std::string> get_environment(const std::string& name);

}  // namespace longhaul::platform
