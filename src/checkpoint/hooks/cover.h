// The hooks that cover a driver call. Each stands in front of the runtime's own.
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

// Lets no exception out, and keeps a forked child away from the session.
CUresult guard(const Pass& pass, const Pass& body);

}  // namespace longhaul::checkpoint::hooks
