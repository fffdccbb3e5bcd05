// The side of the list of appended files that `longhaul run` keeps. platform/host_shim.h gives its format.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace longhaul::checkpoint {

// Records the present size of each listed file under `event`, which is kStopRecord or kResumeRecord.
void record_appended_sizes(const std::string& folder, std::string_view event);

// Removes the list, unless the command with this identity wrote it.
Result<void> drop_appended_list_of_others(const std::string& folder, std::string_view identity);

}  // namespace longhaul::checkpoint
