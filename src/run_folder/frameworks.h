// The variables that make Python's CUDA frameworks compile where longhaul can see their PTX.
#pragma once

#include <map>
#include <string>

#include "platform/process.h"

namespace longhaul::run_folder {

struct FrameworkOptions {
  bool may_replace = false;  // A value that the user has set is replaced, and a note says so unless `quiet`.
  bool quiet = false;
  bool follows_tools = true;  // The interposer will be in the ptxas and nvlink that the program starts.
};

// Returns the variables to set, and makes the folders that they name.
std::map<std::string, std::string> framework_variables(const FrameworkOptions& options);

// Sets them for a command. The user's values are replaced only if it plainly runs Python. `program` is the
// path of the file that the command runs.
void prepare_frameworks(platform::Command& command, const std::string& program, bool quiet);

}  // namespace longhaul::run_folder
