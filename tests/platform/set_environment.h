#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace longhaul::platform {

// Removes the variable if there is no value. This is unsafe while another thread reads the environment.
inline void set_environment(const std::string& name, const std::optional<std::string>& value) {
  if (value) {
    ::setenv(name.c_str(), value->c_str(), 1);
  } else {
    ::unsetenv(name.c_str());
  }
}

}  // namespace longhaul::platform
