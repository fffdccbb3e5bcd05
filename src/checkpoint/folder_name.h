#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace longhaul::checkpoint {

// Replaces %j (Slurm's job), %A and %a (its array and the index there), %r or %t (the rank), and %%.
Result<std::string> expand_folder_name(std::string_view pattern);

}  // namespace longhaul::checkpoint
