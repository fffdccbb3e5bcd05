// One launch as the program sees it, run slice by slice. A job makes no driver call and never waits: whoever
// calls advance() moves it on.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/duration.h"
#include "base/result.h"
#include "runtime/jobs/job_watch.h"
#include "slicing/slice_plan.h"

namespace longhaul::runtime {

using Clock = TimePoint (*)();

struct SliceEnded {
  std::uint64_t index = 0;
  std::uint32_t blocks = 0;
  Duration time{};
  std::uint64_t suspensions = 0;
  std::uint64_t state_bytes = 0;  // Restored or saved, whichever is more.
  bool overran = false;
  bool last = false;
  bool chained = false;  // Its time is its own measure, and not that of events.
  Duration job_time{};   // Of this slice and those before it.
};

class JobObserver {
 public:
  virtual ~JobObserver() = default;
  virtual void on_slice(const SliceEnded& slice) = 0;
  // The job cannot go on, for a reason that the program would not have met natively.
  virtual void on_abandoned(const Error& cause) = 0;
};

// The device's side of one job.
class SliceRunner {
 public:
  struct Progress {
    enum class Kind : std::uint8_t {
      Running,
      Ended,
      Faulted,  // As the kernel would have natively. The driver tells the program.
      Failed,
    };

    Kind kind = Kind::Running;
    std::array<std::byte, slicing::kStatusBytes> status{};  // When ended.
    Duration time{};                                        // By the device's clock; zero if unknown.
    Error cause;                                            // When failed.
    int error = 0;                                          // The driver's, when faulted or failed.
    std::uint64_t later_suspects = 0;  // Launches after this one that the fault may belong to instead.
  };

  virtual ~SliceRunner() = default;
  // Launches the plan's next slice, and returns how many blocks it has. Fails only if it did not launch.
  virtual Result<std::uint32_t> start(slicing::SlicePlan& plan, Duration length) = 0;
  virtual Progress poll() = 0;
  // From the arena, between slices.
  virtual Result<void> read(std::uint64_t offset, std::span<std::byte> bytes) = 0;
};

class Job : private Surveyor {
 public:
  enum class State : std::uint8_t { New, Running, Finished, Faulted, Abandoned, Cancelled };

  // The plan's manifest, `observer` and `watch` outlive the job.
  Job(slicing::SlicePlan plan, std::unique_ptr<SliceRunner> runner, Duration slice_length,
      JobObserver& observer, JobWatch& watch, Clock clock);

  // Call this before start(), to give the first slices the lengths of forcing.h.
  void force_suspensions() { forced_ = true; }

  // Launches the first slice, unless the watch holds it back, which it never does to a chained one. After a
  // failure nothing has run, so the original may still be launched.
  Result<void> start(bool chained = false);

  // If the slice has ended, launches the next or ends the job.
  State advance();

  // Whether its first slice has ended and left work. Until then the scheduler may discard it unfinished, if
  // that slice was chained and skipped itself.
  bool has_suspended() const { return suspended_; }

  // Between slices for longer than it takes to launch one, so that a waiter need not spin.
  bool is_resting() const { return resting_; }
  Duration last_slice_time() const { return last_slice_time_; }

  TimePoint slice_began() const { return started_; }
  // When the running slice should end, and the latest that the contract lets it.
  TimePoint due() const { return started_ + length_; }
  TimePoint overdue() const { return started_ + longest_allowed(); }

 private:
  Result<slicing::Survey> survey() override;
  Result<State> go_on(TimePoint now);
  Result<void> launch_slice();
  State fault(const SliceRunner::Progress& progress, TimePoint now);
  State end_slice(const SliceRunner::Progress& progress, TimePoint now);
  State abandon(const Error& cause);
  Duration longest_allowed() const { return length_ + length_ / 4 + std::chrono::milliseconds(1); }

  std::unique_ptr<SliceRunner> runner_;
  slicing::SlicePlan plan_;
  Duration usual_length_;
  Duration length_;  // Of the latest slice.
  JobObserver& observer_;
  JobWatch& watch_;
  Clock clock_;

  State state_ = State::New;
  bool forced_ = false;
  bool chained_ = false;
  bool suspended_ = false;
  bool resting_ = false;
  TimePoint started_;
  Duration last_slice_time_{};
  Duration job_time_{};
  std::uint64_t slices_ = 0;
  std::uint32_t blocks_ = 0;
};

}  // namespace longhaul::runtime
