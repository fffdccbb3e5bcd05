// Decides before each of a job's slices whether it may run, and keeps the job's status up to date.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "base/clock.h"
#include "base/duration.h"
#include "run_folder/run_stats.h"
#include "runtime/jobs/slicer.h"

namespace longhaul::runtime {

class JobOwner;
class RunControl;

// Says what becomes of a job's next slice.
enum class SliceDecision : std::uint8_t { Go, Wait, Cancel };

// A job that ends in its first slice, within 10 ms, costs a few atomic operations. One thread at a time may
// use it.
class JobWatch {
 public:
  // Make it when the program launches the kernel: earlier requests and interrupts do not concern the job.
  JobWatch(RunControl& control, run_folder::KernelStats& stats, JobOwner* owner = nullptr);
  JobWatch(const JobWatch&) = delete;
  JobWatch& operator=(const JobWatch&) = delete;
  ~JobWatch();

  // Returns whether nothing would hold the first slice back, so that it may be launched without asking.
  bool may_chain() const;

  // For a job that has run this long in another process, call this before its first slice ends.
  void carry(Duration earlier) { earlier_ = earlier; }

  // After Wait, ask again in a millisecond or less. After Cancel, which it has reported, the job is over.
  SliceDecision before_slice(TimePoint now, Slicer& slicer);
  // Call it every millisecond or so.
  void during_slice(TimePoint now);
  // `launched` is when the slice was queued.
  void after_slice(const slicing::SliceEnded& slice, TimePoint launched, TimePoint now);
  void after_fault(const slicing::SliceEnded& slice, TimePoint launched, int error,
                   std::uint64_t later_suspects);

 private:
  struct Long;

  SliceDecision decide(TimePoint now, Slicer& slicer);
  void publish_status(TimePoint now);
  void unlist();
  void trace(const slicing::SliceEnded& slice, TimePoint start, TimePoint end, bool faulted);
  std::optional<std::string_view> canceller(TimePoint now) const;
  void cancel(std::string_view canceller, TimePoint now);
  void update_progress(TimePoint now, Slicer& slicer);
  bool obey_pause(TimePoint now, Slicer& slicer);
  void set_busy(bool busy);
  std::uint64_t id();

  RunControl& control_;
  run_folder::KernelStats& stats_;
  JobOwner* owner_;
  std::uint32_t cancel_requests_;
  std::uint32_t interrupts_;
  std::uint64_t id_ = 0;
  std::uint64_t slices_ = 0;
  std::optional<TimePoint> since_;
  Duration earlier_{};
  bool busy_ = false;
  bool chained_ = true;
  std::unique_ptr<Long> long_;
};

}  // namespace longhaul::runtime
