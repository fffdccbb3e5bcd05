// A *job* is one of the program's launches, run as a series of slices. This class is its state machine: the
// JobWatch decides whether a slice may run, and the Slicer launches it. A Job makes no driver call itself and
// never waits, so it progresses only when some thread calls advance().
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/clock.h"
#include "base/duration.h"
#include "base/result.h"
#include "runtime/jobs/job_watch.h"
#include "runtime/jobs/slicer.h"
#include "slicing/job_observer.h"

namespace longhaul::runtime {

class Job {
 public:
  // A job is Faulted if its kernel faulted, and Abandoned if longhaul itself could not go on with it. It is
  // Withdrawn if it has stopped because of withdraw().
  enum class State : std::uint8_t { New, Running, Finished, Faulted, Abandoned, Cancelled, Withdrawn };

  // Slicer::begin() must have been called. `slicer`, `observer` and `watch` must outlive the job.
  Job(Slicer& slicer, Duration slice_length, slicing::JobObserver& observer, JobWatch& watch, Clock clock);

  // Call this before start(), for a job that checkpoints save or restore.
  void set_hooks(std::unique_ptr<SliceHooks> hooks) { hooks_ = std::move(hooks); }

  // Call this before start(), to give the first slices the lengths of forcing.h.
  void force_suspensions() { forced_ = true; }

  // Launches the first slice. The watch may hold that back, unless it is chained. After a failure nothing has
  // run, so the original kernel may still be launched instead.
  Result<void> start(bool chained = false);

  // If the running slice has ended, this launches the next one or ends the job.
  State advance();

  // Makes the job stop where it would next resume its threads, or in a slice that is stuck. The caller then
  // launches the rest of it.
  void withdraw() { withdrawn_ = true; }
  Spinning spinning() const { return slicer_.is_stuck() ? Spinning::Perhaps : watch_.spinning(); }

  // Returns whether the first slice has ended and left work, or is stuck. Until then the scheduler may
  // discard the job and start it again, which it does if that slice was chained and skipped itself.
  bool has_suspended() const { return suspended_; }

  // Returns whether the next slice is being held back, so that a waiting thread need not spin.
  bool is_resting() const { return resting_; }
  Duration last_slice_time() const { return last_slice_time_; }

  TimePoint slice_began() const { return started_; }
  // These say when the running slice should end, and the latest time that the contract allows.
  TimePoint due() const { return started_ + length_; }
  TimePoint overdue() const { return started_ + longest_allowed(); }

 private:
  Result<State> go_on(TimePoint now);
  Result<void> launch_slice();
  State fault(const Slicer::Progress& progress, TimePoint now);
  State end_slice(const Slicer::Progress& progress, TimePoint now);
  State abandon(const Error& cause);
  Duration longest_allowed() const { return slicing::longest_allowed(length_); }

  Slicer& slicer_;
  std::unique_ptr<SliceHooks> hooks_;
  Duration usual_length_;
  Duration length_;  // This is the length of the latest slice.
  slicing::JobObserver& observer_;
  JobWatch& watch_;
  Clock clock_;

  State state_ = State::New;
  bool forced_ = false;
  bool chained_ = false;
  bool suspended_ = false;
  bool resting_ = false;
  bool withdrawn_ = false;
  TimePoint started_;
  Duration last_slice_time_{};
  Duration job_time_{};
  std::uint64_t slices_ = 0;
  std::uint32_t blocks_ = 0;
};

}  // namespace longhaul::runtime
