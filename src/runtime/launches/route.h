// The input and the result of Launcher::route(): the terms of a launch, and the method chosen for it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/jobs/job_owner.h"
#include "runtime/jobs/slicer.h"
#include "runtime/kernels/saved_launch.h"
#include "runtime/slicers/blocks/block_slicer.h"
#include "runtime/slicers/threads/companion_cache.h"
#include "runtime/waiters/waiters.h"

namespace longhaul::runtime {

// The settings that may differ between two launches of one process.
struct LaunchTerms {
  run_folder::Slicing slicing;
  bool strict = false;
  bool may_run_whole = false;  // Method::Whole is allowed.
  JobOwner* owner = nullptr;   // Only a job of the library has one.
  Waiters* waiters = nullptr;  // No code is loaded while one of these is unfinished.
};

enum class Method : std::uint8_t {
  Invalid,   // The driver should reject the launch.
  Unsliced,  // The launch cannot be sliced. The original runs, and is reported with the reason.
  Whole,     // The launch is provably short, so the original runs and needs no slicing.
  Blocks,    // The gated copy runs as a job.
  Threads,   // The companion runs as a job.
};

struct Route {
  bool is_sliced() const { return method == Method::Threads || method == Method::Blocks; }
  Work work() const { return method == Method::Unsliced ? Work::Waiter : Work::Finite; }
  // Returns whether the launch is to be sliced, but its code could not be loaded yet (first_launch.h).
  bool awaits_load() const { return is_sliced() && !threads.companion && !blocks.copy; }
  const slicing::Manifest& manifest() const { return unloaded ? *unloaded : threads.companion->manifest(); }

  // Call these only for a route that is sliced, or was. A new method adds its case to each.
  run_folder::SlicingMethod slicing_method() const;
  const std::vector<slicing::Parameter>& parameters() const;
  // Copies the launch's arguments. Returns nothing if they cannot be those of this kernel.
  std::optional<SavedLaunch> save(const Launch& launch) const;
  // Moves the route's code into a new slicer. `launch` may refer to that code's list of parameters, so it may
  // be used only while the slicer lives. It must outlive the slicer too.
  std::unique_ptr<Slicer> take_slicer(const Context& context, SavedLaunch& launch,
                                      BlockSlicer::Terms block_terms = {});

  Method method = Method::Invalid;
  run_folder::KernelStats* stats = nullptr;  // The launch is counted here. It is null for Method::Invalid.
  bool is_forbidden = false;                 // The launch is strict, and must be refused.

  CompanionLaunch threads;                            // It is set for Method::Threads, unless the next is.
  std::shared_ptr<const slicing::Manifest> unloaded;  // It describes the kernel in place of a companion.

  // The next two are set if the method was chosen from the kernel's machine code. They last as long as the
  // Kernel.
  const machine_code::KernelFacts* facts = nullptr;
  slicing::Reason why_not_threads;
  GatedLaunch blocks;
};

}  // namespace longhaul::runtime
