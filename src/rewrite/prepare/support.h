#pragma once

#include "ptx/ir.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

// Refuses an extracted kernel that uses anything whose state a suspension would lose, or anything unknown.
OrRefusal<void> check_supported(const ptx::Module& extracted, const ptx::Module& original);

// The driver's own device functions, which wait for no other thread.
bool is_system_call(std::string_view name);

}  // namespace longhaul::rewrite
