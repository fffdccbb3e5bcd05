#pragma once

#include "run_folder/status_page.h"
#include "runtime/jobs/job_watch.h"
#include "slicing/reasons.h"

namespace longhaul::runtime {

// Stands for the program in a job that it launched through the library. The thread that drives the job calls
// it.
class JobOwner {
 public:
  virtual ~JobOwner() = default;

  virtual bool is_paused() const = 0;
  virtual bool wants_survey(TimePoint now) const = 0;
  // The owner has the last word, but cannot overrule a Wait or a Cancel with Go. `status` is null for a young
  // job.
  virtual SliceDecision before_slice(SliceDecision decision, const run_folder::JobStatus* status,
                                     TimePoint now) = 0;
  virtual void after_slice(const slicing::SliceEnded& slice) = 0;
  virtual void after_fault(int error) = 0;
  // The kernel cannot be sliced, for this reason.
  virtual void on_unsliced(const slicing::Refusal& refusal) = 0;
  // The kernel cannot be sliced, and its launch is strict, so the launch fails.
  virtual void on_forbidden(const run_folder::KernelStats& stats) = 0;
};

}  // namespace longhaul::runtime
