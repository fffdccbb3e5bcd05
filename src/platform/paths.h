#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace longhaul::platform {

// `name` alone when it is absolute.
std::string join_path(std::string_view folder, std::string_view name);
// "." for a bare name.
std::string parent_path(std::string_view path);
// Prefixes the working folder to a relative path, which need not exist.
Result<std::string> absolute_path(std::string_view path);

// Absolute, with symbolic links resolved.
Result<std::string> executable_path();
// The shared library, or else the executable, that this code was linked into.
Result<std::string> own_module_path();
// The one that holds `address`.
Result<std::string> path_of_module_at(void* address);
// lib/longhaul beside the executable's bin/, in the build folder and in an installed tree alike. On Windows,
// bin/ itself.
Result<std::string> library_folder();

// $LONGHAUL_CACHE_DIR, else $XDG_CACHE_HOME/longhaul, else ~/.cache/longhaul; on Windows,
// %LOCALAPPDATA%\longhaul\cache. Absolute, and not created.
Result<std::string> user_cache_folder();

// In a build with AddressSanitizer, its runtime. It must come first in the LD_PRELOAD of any program built
// without it that loads one of our libraries.
std::optional<std::string> sanitizer_runtime_path();

// Finds a program as a shell does: a name with a slash is a path, and any other is sought on PATH.
Result<std::string> find_program(const std::string& name);

}  // namespace longhaul::platform
