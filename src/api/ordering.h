// CUDA's calls can wait for a job only through the hooks. So the library installs them as it is loaded.
#pragma once

#include "api/boundary.h"

namespace longhaul::api {

// Fails if some calls of the program escape the hooks, so that a job cannot be ordered like a kernel.
Outcome<> check_ordering_is_possible();

}  // namespace longhaul::api
