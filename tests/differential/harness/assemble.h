#pragma once

#include <string>

#include "base/result.h"

namespace longhaul::differential {

// Fails with the first complaint of the program `ptxas`. The interpreter accepts much that it does not.
Result<void> assemble(const std::string& ptxas, const std::string& ptx);

}  // namespace longhaul::differential
