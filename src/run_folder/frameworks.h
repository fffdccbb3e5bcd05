// The variables that make Python's CUDA frameworks compile where longhaul can see their PTX.
#pragma once

#include <map>
#include <string>

#include "platform/process.h"

namespace longhaul::run_folder {

// Returns the variables to set, and makes the folders that they name. A value that the user has set is
// replaced only if `may_replace`, and then a note says so, unless `quiet`.
std::map<std::string, std::string> framework_variables(bool may_replace, bool quiet);

// Sets them for a command. The user's values are replaced only if it plainly runs Python. `program` is the
// path of the file that the command runs.
void prepare_frameworks(platform::Command& command, const std::string& program, bool quiet);

}  // namespace longhaul::run_folder
