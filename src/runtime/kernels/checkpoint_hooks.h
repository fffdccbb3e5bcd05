// The calls through which checkpoints learn of launches and take part in their jobs.
#pragma once

#include <memory>

#include "runtime/jobs/job_watch.h"
#include "runtime/jobs/slicer.h"
#include "slicing/reasons.h"

namespace longhaul::runtime {

class OriginalKernel;

// The Runtime is given an implementation under --checkpoint, and null otherwise. The implementation takes a
// lock that comes before a kernel's, so never call it while holding OriginalKernel::lock().
class CheckpointHooks {
 public:
  virtual ~CheckpointHooks() = default;

  // This is called before any launch of a kernel, even one that came through no hook.
  virtual void on_kernel() = 0;
  // The kernel is about to run unsliced for this reason. This may not be repeated for its later launches.
  virtual void on_unsliced(const OriginalKernel& kernel, const slicing::Reason& why) = 0;

  // If the current launch resumes a job from a checkpoint, this returns the code to run. Otherwise it is
  // null.
  virtual const SlicerCode* saved_code() = 0;
  // This is called if the method cannot parse what saved_code() returned.
  virtual void on_unreadable_code(const Error& cause) = 0;

  // Returns whether the job that is about to start may be saved or restored. Such a job is not chained, and
  // its workspace has no room for its state.
  virtual bool wants_job() = 0;
  // Returns the hooks for that job's slices. `watch` outlives them.
  virtual std::unique_ptr<SliceHooks> hooks_for_job(JobWatch& watch) = 0;
};

}  // namespace longhaul::runtime
