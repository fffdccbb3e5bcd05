#pragma once

#include <string>
#include <string_view>

namespace longhaul {

// "_Z8sqrt_sumPfPji" becomes "sqrt_sum(float*, unsigned int*, int)". Any other text comes back as it is.
std::string demangle(std::string_view symbol);

}  // namespace longhaul
