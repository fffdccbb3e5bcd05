// Turns a routed launch into an Operation, which waits in the scheduler's queue for its stream. When it is
// issued, a sliced launch starts a Job, and any other launches the original kernel.
#pragma once

#include <memory>

#include "runtime/launches/kernel_table.h"
#include "runtime/launches/route.h"
#include "runtime/ordering/operation.h"
#include "runtime/timing/launch_timer.h"

namespace longhaul::runtime {

class Launcher;

// The parts of the runtime that a held launch uses when it is issued.
struct LaunchServices {
  Launcher& launcher;
  const run_folder::Settings& settings;
  RunControl& control;
  LaunchTimer& timer;
  CheckpointHooks* checkpoints = nullptr;
};

// Returns whether a sliced launch may run unsliced after all, to free a stalled call.
bool may_unslice(const OriginalKernel& kernel, const LaunchTerms& terms);
// Returns whether it should, given that evidence. A kernel that is merely long must not be left to a
// watchdog, or escape a limit that the user has set.
bool should_unslice(const OriginalKernel& kernel, const LaunchServices& services, Spinning evidence);

// `services` must outlive the operation. The route's method must not be Invalid.
std::unique_ptr<Operation> held_launch(const LaunchServices& services, std::shared_ptr<Kernel> kernel,
                                       Route route, const LaunchTerms& terms, SavedLaunch launch);

}  // namespace longhaul::runtime
