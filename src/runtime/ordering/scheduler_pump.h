// The private parts of Scheduler that claim one queue and move it on.
#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "runtime/ordering/scheduler.h"

namespace longhaul::runtime {

// Runs `body` without the lock.
template <class Body>
auto unlocked(std::unique_lock<std::mutex>& lock, const Body& body) {
  const std::unique_ptr<std::unique_lock<std::mutex>, void (*)(std::unique_lock<std::mutex>*)> again(
      &lock, [](std::unique_lock<std::mutex>* held) { held->lock(); });
  lock.unlock();
  return body();
}

// Adds one to a count from set(true) until set(false) or its destruction.
class CountedIf {
 public:
  explicit CountedIf(int& count) : count_(count) {}
  CountedIf(const CountedIf&) = delete;
  CountedIf& operator=(const CountedIf&) = delete;
  ~CountedIf() { set(false); }

  void set(bool counts) { count_ += int{counts} - int{std::exchange(counts_, counts)}; }

 private:
  int& count_;
  bool counts_ = false;
};

// While this exists, the queue is claimed. It is made and destroyed under the scheduler's lock. Its
// destructor removes the queue if no unfinished work is left there.
class Scheduler::Claim {
 public:
  Claim(Scheduler& scheduler, Queue& queue) : scheduler_(scheduler), queue_(queue) { queue.claimed = true; }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

 private:
  Scheduler& scheduler_;
  Queue& queue_;
};

// Claims one queue for a single pass, which advances its jobs and issues its entries.
class Scheduler::Pump {
 public:
  // The queue must be unclaimed. The entries from `own` up to `own_end` are those that the caller has just
  // submitted, and own_result() returns the first of their errors.
  Pump(Scheduler& scheduler, Lock& lock, Queue& queue, Effort effort, Number own = kNone,
       Number own_end = kNone)
      : scheduler_(scheduler),
        lock_(lock),
        queue_(queue),
        claim_(scheduler, queue),
        effort_(effort),
        own_(own),
        own_end_(own_end) {}

  // Does all that can be done without waiting. Returns whether the queue made progress.
  bool run();
  CUresult own_result() const { return own_result_; }

 private:
  void settle_jobs();
  void review_job(Entry& entry, Job& job);
  bool issue_next();
  bool is_behind_waiter(Entry& entry);
  bool keeps_out(Entry& entry);
  bool issue(Entry& entry, bool is_guarded);
  CUresult give_to_driver(Entry& entry, bool is_waiter, bool is_bare);
  void report_failure(Number number, CUresult result);
  void pop_front();
  void confirm_stand_in();
  void plan_nap();

  Scheduler& scheduler_;
  Lock& lock_;
  Queue& queue_;
  Claim claim_;
  Effort effort_;
  Number own_;
  Number own_end_;
  CUresult own_result_ = CUDA_SUCCESS;
  bool moved_ = false;
  bool must_retry_ = false;
  bool has_group_ = false;  // The last entry that was issued may have left a group of launches open.
  Operations ended_;  // These are destroyed without the lock, since their destructors may call the driver.
};

}  // namespace longhaul::runtime
