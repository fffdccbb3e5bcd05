// Expands the placeholders in `--checkpoint DIR`, so that each Slurm job or MPI rank can have its own folder.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace longhaul::checkpoint {

// Replaces %j (Slurm's job id), %A and %a (the job array's id and index), %r or %t (the rank), and %%.
Result<std::string> expand_folder_name(std::string_view pattern);

}  // namespace longhaul::checkpoint
