#pragma once

#include "differential/harness/executor.h"

namespace longhaul::differential {

// The first GPU, for the calling thread.
Result<std::unique_ptr<Executor>> make_gpu();

}  // namespace longhaul::differential
