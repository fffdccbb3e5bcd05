// Turns a routed launch into an Operation, which waits in the scheduler's queue for its stream. When it is
// issued, a sliced launch starts a Job, and any other launches the original kernel.
#pragma once

#include <memory>

#include "runtime/launches/kernel_table.h"
#include "runtime/launches/launch_timer.h"
#include "runtime/launches/route.h"
#include "runtime/ordering/operation.h"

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

// `services` must outlive the operation. The route's method must not be Invalid.
std::unique_ptr<Operation> held_launch(const LaunchServices& services, std::shared_ptr<Kernel> kernel,
                                       Route route, const LaunchTerms& terms, SavedLaunch launch);

}  // namespace longhaul::runtime
