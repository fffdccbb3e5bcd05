#pragma once

#include <string>
#include <string_view>

namespace longhaul {

// "_Z8sqrt_sumPfPji" becomes "sqrt_sum(float*, unsigned int*, int)". Any other text comes back as it is.
std::string demangle(std::string_view symbol);

// Returns the name for a message. If that is longer than 100 characters, the most deeply nested template
// arguments and parameters become "...", until it fits or none are left. JSON has the whole name instead.
std::string short_name(std::string_view symbol);

}  // namespace longhaul
