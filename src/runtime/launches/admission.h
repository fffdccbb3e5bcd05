// Applies a pause, --duty and a cancel to a launch at the moment when the program makes it.
//
// A job is held between its slices, by its JobWatch. Any other launch is held here, by making the program's
// thread wait in the call. That keeps every order, and the same as a slow host would do natively, so it adds
// no way to hang: each wait but a pause ends by itself, even if a running kernel waits for this launch.
//
// A cancel *refuses* a launch of either kind. The call returns kCancelledError, and so does the context's
// next synchronising call, for a program that does not check its launches.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "runtime/jobs/context_errors.h"
#include "runtime/timing/launch_timer.h"

namespace longhaul::runtime {

// Any thread may use it. Call it with no lock of the scheduler or of a kernel held.
class Admission {
 public:
  // The references must outlive the object.
  Admission(RunControl& control, LaunchTimer& timer, ContextErrors& errors, run_folder::RunStats& run_stats)
      : control_(control), timer_(timer), errors_(errors), run_stats_(run_stats) {}

  // Returns the error for the program if a launch in the context is refused.
  CUresult check(CUcontext context) {
    return control_.has_requests() ? decide(context, false) : CUDA_SUCCESS;
  }
  // Does the same for a launch that is not a job, and first waits until it may run.
  CUresult admit(CUcontext context) { return control_.has_requests() ? decide(context, true) : CUDA_SUCCESS; }

 private:
  class Wait;

  CUresult decide(CUcontext context, bool waits);
  std::optional<Canceller> canceller(std::uint32_t requests) const;
  std::optional<Canceller> hold(std::uint32_t requests);
  std::optional<Canceller> await_backlog(Wait& wait);

  RunControl& control_;
  LaunchTimer& timer_;
  ContextErrors& errors_;
  run_folder::RunStats& run_stats_;
  // Under --duty, at least this many launches may be unfinished at once.
  std::atomic<std::size_t> least_backlog_ = 2;
  std::atomic<bool> has_told_of_stop_ = false;
};

}  // namespace longhaul::runtime
