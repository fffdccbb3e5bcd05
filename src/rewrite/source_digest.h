#pragma once

#include <string_view>

namespace longhaul::rewrite {

// A hash of the sources that decide what a rewrite gives, made by the build.
std::string_view source_digest();

}  // namespace longhaul::rewrite
