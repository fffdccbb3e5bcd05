// Decides how every launch runs: a plain one, a kernel node of a graph, or a job of the library.
//
// route() chooses the method for all three. launch() is the entry point for a plain launch, which it routes
// and carries out. GraphLauncher and the library call route() themselves, and then hold() or refuse().
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "runtime/launches/admission.h"
#include "runtime/launches/code_loads.h"
#include "runtime/launches/held_launch.h"
#include "runtime/ordering/events.h"

namespace longhaul::runtime {

// Makes the program's own driver call, unchanged.
using OriginalCall = std::function<CUresult()>;

// Any thread may use it.
class Launcher {
 public:
  // The references must outlive the launcher. `checkpoints` may be null.
  Launcher(const driver::Driver& api, const run_folder::Settings& settings, run_folder::RunStats& run_stats,
           RunControl& control, Scheduler& scheduler, Events& events, KernelTable& kernels,
           LaunchTimer& timer, CheckpointHooks* checkpoints)
      : api_(api),
        run_stats_(run_stats),
        scheduler_(scheduler),
        events_(events),
        kernels_(kernels),
        services_{*this, settings, control, timer, checkpoints},
        admission_(control, timer, scheduler.errors(), run_stats),
        loads_(api, scheduler, kernels,
               !checkpoints && settings.slicing.mode != run_folder::Slicing::Mode::Off) {}

  Admission& admission() { return admission_; }
  CodeLoads& loads() { return loads_; }

  // Leaves plain launches and graphs unsliced, in a program that has hooks only to keep them in order.
  static void slice_only_library_jobs();
  // Undoes that, and returns whether there was anything to undo.
  static bool slice_all_launches();
  // Returns the terms that the run's settings give. Only a job of the library changes them.
  LaunchTerms default_terms() const;
  // Chooses the cheapest method that keeps the contract, and rewrites and loads what that method needs.
  static Route route(Kernel& kernel, const Launch& launch, const LaunchTerms& terms);
  // Returns the operation that makes a routed launch when the scheduler issues it.
  std::unique_ptr<Operation> hold(std::shared_ptr<Kernel> kernel, Route route, const LaunchTerms& terms,
                                  SavedLaunch launch) const;
  // Reports a launch that is forbidden, and returns the error for the program.
  CUresult refuse(const run_folder::KernelStats& stats, const LaunchTerms& terms);
  // Reports that a single block of a gated copy has outlasted its slice. `why` says why its threads cannot
  // suspend.
  void name_long_block(run_folder::KernelStats& stats, const slicing::Reason& why, const LaunchTerms& terms);

  CUresult launch(const Launch& launch, const OriginalCall& original);
  // Makes a launch through cuLaunch, cuLaunchGrid or the multi-device call. These are never sliced.
  CUresult launch_deprecated(std::span<const CUfunction> functions, const OriginalCall& original);
  // Launches the original in place of a job that could not start, or refuses to.
  CUresult fall_back(OriginalKernel& kernel, const LaunchTerms& terms, SavedLaunch& launch,
                     const DeviceStream& stream, const slicing::Refusal& refusal);

 private:
  CUresult launch_kernel(const std::shared_ptr<Kernel>& kernel, const Launch& launch, const Stream& stream,
                         const OriginalCall& original);
  void before_first_launch(Kernel& kernel, const Launch& launch);
  std::optional<CUresult> try_direct(const Route& route, const Launch& launch, const Stream& stream,
                                     const OriginalCall& original);
  CUresult launch_unsliced(const std::shared_ptr<Kernel>& kernel, const Route& route, const Launch& launch,
                           const Stream& stream, const OriginalCall& original);
  CUresult launch_invalid(OriginalKernel& kernel, const Launch& launch, const Stream& stream,
                          const OriginalCall& original);
  bool is_first_mention(const run_folder::KernelStats& stats);

  const driver::Driver& api_;
  run_folder::RunStats& run_stats_;
  Scheduler& scheduler_;
  Events& events_;
  KernelTable& kernels_;
  LaunchServices services_;
  Admission admission_;
  CodeLoads loads_;

  std::mutex mutex_;
  std::set<std::string> mentioned_;  // These kernels have been named in a message already.
};

}  // namespace longhaul::runtime
