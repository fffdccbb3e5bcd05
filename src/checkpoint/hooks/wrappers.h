// Declares the hooks through which checkpoints cover driver calls. Each runs before the runtime's hook for
// the same call, which it reaches through its `pass` argument.
#pragma once

#include <span>

#include "checkpoint/step.h"
#include "runtime/wrapper.h"

namespace longhaul::checkpoint::hooks {

using runtime::OptionalStream;
using runtime::Wrapper;

std::span<const Wrapper> memory_wrappers();
std::span<const Wrapper> copy_wrappers();
std::span<const Wrapper> other_wrappers();

inline Session& session() { return *Session::instance(); }
inline const driver::Driver& api() { return session().api(); }

// Runs a hook's `body`, and ends the process if it throws. In a forked child it runs `pass` instead.
CUresult guard(const Pass& pass, const Pass& body);

}  // namespace longhaul::checkpoint::hooks
