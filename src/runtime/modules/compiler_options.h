// Reads the command-line options that the program gives to NVRTC or nvJitLink.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace longhaul::runtime {

// Returns the options that NVRTC or nvJitLink passes to ptxas when it is given `options`. Only those that
// change the machine code are included.
std::string assembler_options_for(std::span<const std::string> options);

// Returns whether the option is present, with any number of dashes, and with or without a value.
bool has_option(std::span<const std::string> options, std::string_view name);

}  // namespace longhaul::runtime
