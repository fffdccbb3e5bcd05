#pragma once

#include "run_folder/board.h"
#include "runtime/jobs/job_watch.h"
#include "slicing/reasons.h"

namespace longhaul::runtime {

// The program's own hold on a job that it launched through the library. Whoever drives the job calls it.
class JobOwner {
 public:
  virtual ~JobOwner() = default;

  virtual bool is_paused() const = 0;
  virtual bool wants_survey(TimePoint now) const = 0;
  // It has the last word, but cannot overrule a Wait or a Cancel with Go. `notice` is null for a young job.
  virtual JobWatch::Verdict before_slice(JobWatch::Verdict verdict, const Notice* notice, TimePoint now) = 0;
  virtual void after_slice(const SliceEnded& slice) = 0;
  virtual void after_fault(int error) = 0;
  // The kernel runs as it was after all.
  virtual void on_unsliced(const slicing::Refusal& refusal) = 0;
};

}  // namespace longhaul::runtime
