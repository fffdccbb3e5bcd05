#include "platform/environment.h"

#include <cstdlib>

namespace longhaul::platform {

std::optional<std::string> get_environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) return std::nullopt;
  return value;
}

}  // namespace longhaul::platform
