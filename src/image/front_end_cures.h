// Says how to get PTX into code that this process has loaded, in the terms of the front ends that it uses.
#pragma once

#include <string>
#include <string_view>

namespace longhaul::image {

// Returns the cure for a cubin that holds no PTX, and whose origin was not recorded.
std::string bare_cubin_cure();

// Returns the cure for code that was built ahead of time without the PTX for `target`.
std::string loaded_fatbin_cure(std::string_view target);

}  // namespace longhaul::image
