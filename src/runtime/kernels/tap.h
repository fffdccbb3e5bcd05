// A seam for a layer above the runtime that must see all that the program does to the device.
#pragma once

#include <functional>
#include <memory>

#include "runtime/jobs/job.h"
#include "runtime/kernels/kernel.h"

namespace longhaul::runtime {

class Tap {
 public:
  virtual ~Tap() = default;

  // What the program gets in place of `hook`, which is the runtime's or the driver's own.
  virtual void* wrap(const driver::EntryPoint& entry, void* hook) = 0;
  virtual void on_unknown_call() = 0;

  // In place of a launch through a hook. `proceed` makes it.
  virtual CUresult launch(const Launch& launch, const std::function<CUresult()>& proceed) = 0;

  // The rest is for checkpoints, and by default leaves every launch as it would be with no tap.

  // Before any launch of a kernel, also one that came through no hook.
  virtual void on_kernel() {}
  // Null, or what the launch that is under way must run, since it carries on another process's job.
  virtual const RewrittenPtx* saved_rewrite() { return nullptr; }
  // At least before the first launch of the kernel that is not sliced for this reason.
  virtual void on_unsliced(const Kernel& /*kernel*/, const slicing::Reason& /*why*/) {}

  // Whether it follows the job that is about to start. That one is not chained, and its lane has no arena.
  virtual bool wants_job() { return false; }
  // If so, what runs its slices. The references outlive the result's calls.
  virtual std::unique_ptr<SliceRunner> follow(std::unique_ptr<SliceRunner> runner,
                                              const Companion& /*companion*/, Lane& /*lane*/,
                                              JobWatch& /*watch*/) {
    return runner;
  }
};

// Null, or set for good while the runtime's library loads.
inline Tap* tap = nullptr;

}  // namespace longhaul::runtime
