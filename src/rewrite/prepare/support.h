// Checks that a kernel uses only features that can be sliced, before any pass rewrites it.
#pragma once

#include "ptx/ir.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

// Refuses an extracted kernel that is malformed, uses anything that longhaul does not know, or has state that
// a suspension would lose.
OrRefusal<void> check_supported(const ptx::Module& extracted, const ptx::Module& original);

// Returns true for the device functions that the driver provides, such as vprintf and malloc. They do not
// wait for another thread to reach a barrier or a collective.
bool is_system_call(std::string_view name);

}  // namespace longhaul::rewrite
