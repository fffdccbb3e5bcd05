// Makes a process a run of its own, with a run folder but with no `longhaul run` beside it.
#pragma once

#include "api/boundary.h"
#include "longhaul/process.h"

namespace longhaul::api {

// Implements longhaul_process_protect.
Outcome<> protect_process(const longhaul_protect_config& config);

// Returns whether that has succeeded.
bool is_protected();

}  // namespace longhaul::api
