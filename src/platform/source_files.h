// People name a source file where its program, or its interpreter, should stand.
#pragma once

#include <string>
#include <string_view>

namespace longhaul::platform {

// Returns the cause and the cure if `path` is a CUDA source file or a Python script, and else `otherwise`.
std::string explain_source_file(const std::string& path, std::string_view otherwise);

}  // namespace longhaul::platform
