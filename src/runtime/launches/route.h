// The input and the result of Launcher::route(): the terms of a launch, and the method chosen for it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/jobs/job_owner.h"
#include "runtime/jobs/slicer.h"
#include "runtime/kernels/saved_launch.h"
#include "runtime/slicers/threads/companion_cache.h"
#include "runtime/waiters/waiters.h"

namespace longhaul::runtime {

// The settings that may differ between two launches of one process.
struct LaunchTerms {
  run_folder::Slicing slicing;
  bool strict = false;
  bool may_run_whole = false;  // Method::Whole is allowed.
  JobOwner* owner = nullptr;   // Only a job of the library has one.
  Waiters* waiters = nullptr;  // No companion is loaded while one of these is unfinished.
};

enum class Method : std::uint8_t {
  Invalid,   // The driver should reject the launch.
  Unsliced,  // The launch cannot be sliced. The original runs, and is reported with the reason.
  Whole,     // The launch is provably short, so the original runs and needs no slicing.
  Threads,   // The companion runs as a job.
};

struct Route {
  bool is_sliced() const { return method == Method::Threads; }
  Work work() const { return method == Method::Unsliced ? Work::Waiter : Work::Finite; }
  // Returns whether the launch is to be sliced, but its companion could not be loaded yet (first_launch.h).
  bool awaits_load() const { return is_sliced() && unloaded; }
  const slicing::Manifest& manifest() const { return unloaded ? *unloaded : threads.companion->manifest(); }

  // Call these three only for a route that is sliced or has `unloaded`. A new method adds its case to each.
  const std::vector<slicing::Parameter>& parameters() const;
  // Copies the launch's arguments. Returns nothing if they cannot be those of this kernel.
  std::optional<SavedLaunch> save(const Launch& launch) const;
  // Moves the route's companion into a new slicer. `launch` refers to that companion's list of parameters, so
  // it may be used only while the slicer lives.
  std::unique_ptr<Slicer> take_slicer(const Context& context, const SavedLaunch& launch);

  Method method = Method::Invalid;
  run_folder::KernelStats* stats = nullptr;  // The launch is counted here. It is null for Method::Invalid.
  bool is_forbidden = false;                 // The launch is strict, and must be refused.
  CompanionLaunch threads;                   // It is set for Method::Threads, unless the next is.
  std::shared_ptr<const slicing::Manifest> unloaded;  // It describes the kernel in place of a companion.
};

}  // namespace longhaul::runtime
