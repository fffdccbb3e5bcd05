// Declares the hooks through which checkpoints cover driver calls. Each runs before the runtime's hook for
// the same call, which it reaches through its `pass` argument.
#pragma once

#include <span>

#include "checkpoint/step.h"
#include "runtime/cover.h"

namespace longhaul::checkpoint::hooks {

using runtime::Cover;
using runtime::OptionalStream;

std::span<const Cover> memory_covers();
std::span<const Cover> copy_covers();
std::span<const Cover> other_covers();

inline Session& session() { return *Session::instance(); }
inline const driver::Driver& api() { return session().api(); }

// Runs a hook's `body`, and ends the process if it throws. In a forked child it runs `pass` instead.
CUresult guard(const Pass& pass, const Pass& body);

}  // namespace longhaul::checkpoint::hooks
