// Rebuilds the PTX of an -rdc program from the PTX of its files.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "image/selection.h"

namespace longhaul::image {

// `foreign_functions` are those that files with no PTX define. A weak definition of one is not what the
// program runs, so it becomes a declaration.
Result<SelectedPtx> link_ptx(const std::vector<SelectedPtx>& files,
                             const std::vector<std::string>& foreign_functions);

}  // namespace longhaul::image
