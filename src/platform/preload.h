// Has the system's loader put libraries into a program that is about to start.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "platform/process.h"

namespace longhaul::platform {

// A name for the folder that the loader's lists can hold. They split at spaces and colons and know no escape,
// so a folder with one gets an alias that lasts as long as this process.
Result<std::string> loader_safe_folder(const std::string& folder);

// After those that the user preloads: a sanitizer's runtime insists on being first.
void add_preloaded_libraries(Command& command, const std::vector<std::string>& paths);

// Keeps the libraries that were preloaded into this process out of the program.
void remove_preloaded_libraries(Command& command);

void prepend_library_folder(Command& command, const std::string& folder);

}  // namespace longhaul::platform
