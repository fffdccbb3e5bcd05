// What `longhaul inspect` finds out about a file's kernels.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "slicing/manifest.h"
#include "slicing/refusal.h"

namespace longhaul::cli {

struct InspectedKernel {
  std::string symbol;
  std::string target;  // Of the PTX that was examined; empty if there is none.
  slicing::OrRefusal<slicing::Manifest> verdict;
};

// In the file's order. A kernel that several source files hold, with the same verdict, comes once.
Result<std::vector<InspectedKernel>> inspect_kernels(std::string_view file);

}  // namespace longhaul::cli
