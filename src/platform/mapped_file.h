#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace longhaul::platform {

// Writes `contents` to a new file with a unique name in `folder`, and maps it until the process ends. Stores
// to the mapping reach the file even if the process is killed.
Result<void*> create_mapped_file(const std::string& folder, std::string_view contents);

}  // namespace longhaul::platform
