// Keeps the program's order around jobs. The driver sees only a job's first slice in the program's stream, so
// later work is held back here until the job has ended. A caller that waits drives the jobs itself: handing
// over to another thread would leave the device idle between slices.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/job.h"
#include "runtime/stream.h"

namespace longhaul::runtime {

class Scheduler {
 public:
  // One call's turn on a stream. Making it waits for the jobs that the call is ordered after; while it lives,
  // no other thread starts a job that the call's work would land in the middle of.
  class Operation {
   public:
    enum class Kind : std::uint8_t { Plain, StartsJob };

    Operation(Scheduler& scheduler, const Stream& stream, Kind kind = Kind::Plain);
    Operation(const Operation&) = delete;
    Operation& operator=(const Operation&) = delete;
    ~Operation();

    // Takes over a job that this operation has started.
    void hand_over(std::unique_ptr<Job> job);

   private:
    friend class Scheduler;

    Scheduler& scheduler_;
    Stream stream_;
    Kind kind_;
  };

  explicit Scheduler(Clock clock) : clock_(clock) {}

  // These wait only for jobs that have already started, so another thread's launches cannot starve them.
  void wait_for(const Stream& stream);
  void wait_for_all();

  bool has_jobs() const { return job_count_ > 0; }
  bool has_jobs_before(const Stream& stream);

  // A half-done job spoils its context as a fault does. Calls there must return this, unless it is success.
  CUresult error_of(CUcontext context);

  // For the background thread: advances the jobs, and says how long it may sleep. Empty if there are none.
  std::optional<Duration> tend();

  // Drops the context's jobs and its error.
  void forget(CUcontext context);

 private:
  struct Entry {
    std::uint64_t number;
    Stream stream;
    std::unique_ptr<Job> job;
  };

  template <class Predicate>
  void drive_until(const Predicate& done);
  template <class Predicate>
  void wait_for_started(const Predicate& matters);
  void advance_jobs();
  void retire(const Job* job, Job::State state);
  bool may_proceed(const Operation& operation) const;

  Clock clock_;
  std::atomic<std::size_t> job_count_ = 0;
  std::atomic<int> waiters_ = 0;

  // Held to touch or remove a job, so across driver calls. Taken before `mutex_`.
  std::mutex driving_;
  std::vector<Job*> driven_;

  std::mutex mutex_;
  std::vector<Entry> jobs_;
  std::vector<const Operation*> operations_;  // In order of arrival.
  std::vector<CUcontext> spoiled_;
  std::uint64_t started_jobs_ = 0;
};

}  // namespace longhaul::runtime
