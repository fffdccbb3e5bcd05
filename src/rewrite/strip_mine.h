#pragma once

#include "rewrite/counted_loop.h"

namespace longhaul::rewrite {

// Runs the loop in strips of one iteration and at most `further_trips` more (32 bits, below `most_trips`),
// and goes through `between` from one to the next. Each strip starts at `header`, whose code moves to a new
// block.
//
// A strip may end early, since the loop's own test follows it, but never late.
void strip_mine(Function& function, BlockId header, const CountedLoop& loop, const Value& further_trips,
                std::uint64_t most_trips, BlockId between);

}  // namespace longhaul::rewrite
