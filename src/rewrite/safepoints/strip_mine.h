// Strip-mining runs a counted loop as an outer loop over short inner loops, or *strips*. polls.h has an
// example.
#pragma once

#include "rewrite/bounds/counted_loop.h"

namespace longhaul::rewrite {

// Each strip makes one trip and at most `further_trips` more, which is a 32-bit value below `most_trips`.
// Control goes through the block `between` from one strip to the next. Each strip starts at `header`, whose
// code moves to a new block.
//
// A strip may end early, since the loop's own test follows it, but it never ends late.
//
// With `tests_early`, a trip starts by finding out whether it is the last. ptxas does that itself for a loop
// with branches inside, but not for a strip, where a lone warp would then wait for the test on every trip.
void strip_mine(Function& function, BlockId header, const CountedLoop& loop, const Value& further_trips,
                std::uint64_t most_trips, BlockId between, bool tests_early);

}  // namespace longhaul::rewrite
