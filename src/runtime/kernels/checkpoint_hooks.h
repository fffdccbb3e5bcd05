#pragma once

#include <memory>

#include "runtime/jobs/job_watch.h"
#include "runtime/jobs/slicer.h"
#include "slicing/reasons.h"

namespace longhaul::runtime {

class OriginalKernel;

// The calls through which checkpoints learn of launches and take part in their jobs. The Runtime is given an
// implementation under --checkpoint, and null otherwise.
class CheckpointHooks {
 public:
  virtual ~CheckpointHooks() = default;

  // This is called before any launch of a kernel, even one that came through no hook.
  virtual void on_kernel() = 0;
  // This is called at least before the first launch of the kernel that is not sliced for this reason.
  virtual void on_unsliced(const OriginalKernel& kernel, const slicing::Reason& why) = 0;

  // Returns the code that the current launch must run if it carries on another process's job, or else null.
  virtual const SlicerCode* saved_code() = 0;
  // The method cannot read what saved_code() returned.
  virtual void on_unreadable_code(const Error& cause) = 0;

  // Returns whether the job that is about to start may be saved or restored. Such a job is not chained, and
  // its workspace has no room for its state.
  virtual bool wants_job() = 0;
  // Returns the hooks for that job's slices. `watch` outlives them.
  virtual std::unique_ptr<SliceHooks> hooks_for_job(JobWatch& watch) = 0;
};

}  // namespace longhaul::runtime
