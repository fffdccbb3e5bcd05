// Words what `longhaul inspect` has found about a file's kernels.
#pragma once

#include <string>
#include <vector>

#include "cli/inspection.h"

namespace longhaul::cli {

std::string inspection_json(const std::vector<InspectedKernel>& kernels, const InspectionRequest& request);

// Lists each kernel, or only counts them if the request was for modules only.
std::string inspection_text(const std::vector<InspectedKernel>& kernels, const InspectionRequest& request);

}  // namespace longhaul::cli
