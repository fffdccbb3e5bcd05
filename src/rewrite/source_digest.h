#pragma once

#include <string_view>

namespace longhaul::rewrite {

// Returns a hash of the sources that decide what a rewrite gives. source_digest.cmake generates the
// definition.
std::string_view source_digest();

}  // namespace longhaul::rewrite
