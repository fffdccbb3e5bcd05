#pragma once

#include "rewrite/simple_loop.h"

namespace longhaul::rewrite {

// The most iterations, if constants fix them at no more than `limit`. Found by running just the integer
// arithmetic that the loop's condition depends on.
std::optional<std::uint64_t> constant_trips(const SimpleLoop& loop, std::uint64_t limit);

}  // namespace longhaul::rewrite
