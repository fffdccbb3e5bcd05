#pragma once

#include <span>
#include <string>
#include <string_view>

namespace longhaul::runtime {

// What NVRTC or nvJitLink tells ptxas when it is given `options`, as far as that shapes the code.
std::string assembler_options_for(std::span<const std::string> options);

// With any number of dashes, and with or without a value.
bool has_option(std::span<const std::string> options, std::string_view name);

}  // namespace longhaul::runtime
