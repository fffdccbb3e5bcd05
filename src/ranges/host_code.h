// A range's `combine` and callbacks may read managed memory, which some GPUs forbid while any kernel runs.
#pragma once

#include <cstdint>
#include <functional>

#include "longhaul/ranges.h"

namespace longhaul::ranges {

// Returns whether the range may run on such a GPU.
bool must_take_turns(const longhaul_range_options& options);

// Returns what `call` does. If it `takes_turn`, no slice of another thread's job runs meanwhile.
std::int32_t call_host_code(bool takes_turn, const std::function<std::int32_t()>& call);

}  // namespace longhaul::ranges
