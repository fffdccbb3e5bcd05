// Puts the hooks into a program that has loaded the runtime's library without the interposer.
#pragma once

#include <cstdint>

#include "base/result.h"

namespace longhaul::runtime::hooks {

enum class HookSource : std::uint8_t {
  Program,  // The program runs under `longhaul run`, links longhaul::protect, or has called longhaul_attach.
  Library,  // Only install_hooks() has asked for them.
};

// Call this first while the runtime's library is being loaded. Later calls give the same answer, which is an
// error if some calls of the driver escape the hooks. It does not load the driver.
const Result<HookSource>& install_hooks();

}  // namespace longhaul::runtime::hooks
