// The interface through which a job of longhaul's library is paused, cancelled and reported to its caller.
#pragma once

#include <string_view>

#include "run_folder/status_page.h"
#include "runtime/jobs/job_watch.h"
#include "slicing/reasons.h"

namespace longhaul::runtime {

// Only a job that was launched through the library has an owner. The thread that advances the job calls it.
class JobOwner {
 public:
  virtual ~JobOwner() = default;

  virtual bool is_paused() const = 0;
  // Returns whether the job's progress should be read before the next slice.
  virtual bool wants_survey(TimePoint now) const = 0;
  // Returns the final decision on the next slice. It may be stricter than `decision`, but must not turn Wait
  // or Cancel into Go. `status` is null until the job has been listed on the status page.
  virtual SliceDecision before_slice(SliceDecision decision, const run_folder::JobStatus* status,
                                     TimePoint now) = 0;
  virtual void after_slice(const slicing::SliceEnded& slice) = 0;
  virtual void after_fault(int error) = 0;
  // The kernel cannot be sliced, for this reason.
  virtual void on_unsliced(const slicing::Refusal& refusal) = 0;
  // The kernel cannot be sliced, and its launch is strict, so the launch fails.
  virtual void on_forbidden(const run_folder::KernelStats& stats) = 0;
  // The launch is strict, and one of its blocks has outlasted a slice, so the job fails.
  virtual void on_long_block(std::string_view what) = 0;
};

}  // namespace longhaul::runtime
