// A sliced launch whose companion could not be loaded yet, because a waiter was unfinished (waiters.h).
//
// It stays in its queue until the context has no waiter, and then loads the companion and starts a job. But a
// waiter in another stream may be waiting for this very launch. So once nothing is before the launch in its
// own stream, and no other work has ended for kWaiterPatience, the original runs whole.
#pragma once

#include <memory>

#include "runtime/launches/held_launch.h"

namespace longhaul::runtime {

// Route::awaits_load() must be true. `services` must outlive the operation.
std::unique_ptr<Operation> first_launch(const LaunchServices& services, std::shared_ptr<Kernel> kernel,
                                        Route route, const LaunchTerms& terms, SavedLaunch launch);

}  // namespace longhaul::runtime
