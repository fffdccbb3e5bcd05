// The variables that make Python's CUDA frameworks compile where longhaul can see their PTX.
#pragma once

#include <string>

#include "platform/process.h"

namespace longhaul::cli {

// A value that the user has set is replaced only for a command that plainly runs Python, and then a note says
// so, unless `quiet`. `program` is the path of the file that the command runs.
void prepare_frameworks(platform::Command& command, const std::string& program, bool quiet);

}  // namespace longhaul::cli
