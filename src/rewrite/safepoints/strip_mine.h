#pragma once

#include "rewrite/bounds/counted_loop.h"

namespace longhaul::rewrite {

// Runs the loop in strips of one iteration and at most `further_trips` more (32 bits, below `most_trips`),
// and goes through `between` from one to the next. Each strip starts at `header`, whose code moves to a new
// block.
//
// A strip may end early, since the loop's own test follows it, but never late.
//
// With `tests_early`, a trip starts by finding out if it is the last. ptxas does that itself for a loop with
// branches inside, but not for a strip, where a lone warp would then wait for the test on every trip.
void strip_mine(Function& function, BlockId header, const CountedLoop& loop, const Value& further_trips,
                std::uint64_t most_trips, BlockId between, bool tests_early);

}  // namespace longhaul::rewrite
