#pragma once

#include <string_view>
#include <vector>

#include "base/result.h"

namespace longhaul::image {

constexpr std::string_view kArchiveMagic = "!<arch>\n";

// The contents of each member of a static library, its indexes included.
Result<std::vector<std::string_view>> archive_members(std::string_view archive);

}  // namespace longhaul::image
