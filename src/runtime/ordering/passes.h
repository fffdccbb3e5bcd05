// A job of the library keeps a *place* in the queue of the program's stream, and later work waits behind it.
// But the program may read partial results while the job is paused, or from its callback. Such a call has a
// *pass*: it does not wait for the job's place, nor for any work that is held behind that place.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <set>

#include "runtime/device/stream.h"

namespace longhaul::runtime {

// The jobs of the library are numbered from 1, in the order of their launches.
using JobNumber = std::uint64_t;

struct Pass {
  JobNumber through = 0;       // It covers every job up to this number.
  std::set<JobNumber> paused;  // It covers these jobs too.
  CUstream except = nullptr;   // It covers no job of this stream.
  bool covers_later = false;   // It covers the jobs after `through` too, apart from those in `own`.
  std::set<JobNumber> own;

  bool is_empty() const { return through == 0 && paused.empty(); }
  bool covers(JobNumber job, const Stream& stream) const {
    return job != 0 && stream.handle != except &&
           (job <= through || paused.contains(job) || (covers_later && !own.contains(job)));
  }
  bool operator==(const Pass&) const = default;
};

// Knows which pass the calling thread has. Any thread may use it.
class Passes {
 public:
  // While this exists, the thread's calls have a callback's `pass`. A callback passes other jobs than its
  // own, because two callbacks could otherwise wait for each other's job.
  class InCallback {
   public:
    explicit InCallback(Pass pass);
    InCallback(const InCallback&) = delete;
    InCallback& operator=(const InCallback&) = delete;
    ~InCallback();

    // Returns an empty pass if the thread is in no callback.
    static Pass pass();

   private:
    friend class Passes;

    Pass pass_;
    InCallback* earlier_;
  };

  // While this exists, the thread's calls pass no job of `stream`. A new job stays behind those in this way.
  class InTurn {
   public:
    explicit InTurn(const Stream& stream);
    InTurn(const InTurn&) = delete;
    InTurn& operator=(const InTurn&) = delete;
    ~InTurn();
  };

  // Call this on the thread that launches the job.
  JobNumber number_job();
  JobNumber newest_job() const { return newest_; }
  void set_paused(JobNumber job, bool is_paused);
  Pass of_caller() const;

 private:
  std::atomic<JobNumber> newest_ = 0;
  mutable std::mutex mutex_;
  std::set<JobNumber> paused_;
};

}  // namespace longhaul::runtime
