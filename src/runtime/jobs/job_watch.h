// Decides before each of a job's slices whether it may run, given pauses, cancels, --timeout and --duty. It
// also keeps the job's entry on the status page up to date, and writes its slices to the trace.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/clock.h"
#include "base/duration.h"
#include "run_folder/run_stats.h"
#include "runtime/jobs/slicer.h"
#include "runtime/jobs/trend.h"

namespace longhaul::runtime {

class JobOwner;
class RunControl;
enum class Canceller : std::uint8_t;

// Says what becomes of a job's next slice.
enum class SliceDecision : std::uint8_t { Go, Wait, Cancel };

// For a job that ends in its first slice, within 10 ms, the watch costs only a few atomic operations. One
// thread at a time may use it.
class JobWatch {
 public:
  // Construct the watch when the program launches the kernel. Earlier cancels and interrupts do not affect
  // it.
  JobWatch(RunControl& control, run_folder::KernelStats& stats, run_folder::SlicingMethod method,
           JobOwner* owner = nullptr);
  JobWatch(const JobWatch&) = delete;
  JobWatch& operator=(const JobWatch&) = delete;
  ~JobWatch();

  // Returns whether nothing would hold the first slice back, so that it may be launched without a call of
  // before_slice().
  bool may_chain() const;

  // Adds the time that a restored job ran in an earlier process. Call this before its first slice ends.
  void carry(Duration earlier) { earlier_ = earlier; }

  // After Wait, call this again within a millisecond. After Cancel the job is over, and the user has been
  // told.
  SliceDecision before_slice(TimePoint now, Slicer& slicer);
  // Call this about every millisecond while a slice runs.
  void during_slice(TimePoint now);
  // `launched` is when the slice was queued.
  void after_slice(const slicing::SliceEnded& slice, TimePoint launched, TimePoint now);
  void after_fault(const slicing::SliceEnded& slice, TimePoint launched, int error,
                   std::uint64_t later_suspects);

  // Returns what the surveys suggest. A job that is paused, or has run for less than a second, is not
  // spinning.
  Spinning spinning() const;

 private:
  struct Long;

  SliceDecision decide(TimePoint now, Slicer& slicer);
  void publish_status(TimePoint now);
  void unlist();
  void trace(const slicing::SliceEnded& slice, TimePoint start, TimePoint end, bool faulted);
  std::optional<Canceller> canceller(TimePoint now) const;
  void cancel(Canceller who, TimePoint now);
  void update_progress(TimePoint now, Slicer& slicer);
  bool obey_pause(TimePoint now, Slicer& slicer);
  void set_busy(bool busy);
  std::uint64_t id();

  RunControl& control_;
  run_folder::KernelStats& stats_;
  run_folder::SlicingMethod method_;
  JobOwner* owner_;
  // These two are the counts at the time of the launch. A change in either cancels the job.
  std::uint32_t cancel_requests_;
  std::uint32_t interrupts_;
  std::uint64_t id_ = 0;
  std::uint64_t slices_ = 0;
  std::optional<TimePoint> since_;
  Duration earlier_{};
  // The job is counted in StatusPage::busy_jobs, which `longhaul pause` waits on.
  bool busy_ = false;
  // It is cleared by before_slice(), which is not called for a chained slice.
  bool chained_ = true;
  std::unique_ptr<Long> long_;
};

}  // namespace longhaul::runtime
