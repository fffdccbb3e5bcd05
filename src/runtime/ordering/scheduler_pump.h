// The part of Scheduler that moves one queue on.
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

// Adds one to a count for as long as it is set, and at most until it is destroyed.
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

// Claims a queue. It is made and destroyed under the lock, and removes the queue if that is left empty.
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

class Scheduler::Pump {
 public:
  // The queue must be unclaimed. Failures of entries from `own` on are the caller's to report.
  Pump(Scheduler& scheduler, Lock& lock, Queue& queue, Effort effort, Number own = kNone,
       Number own_end = kNone)
      : scheduler_(scheduler),
        lock_(lock),
        queue_(queue),
        claim_(scheduler, queue),
        effort_(effort),
        own_(own),
        own_end_(own_end) {}

  // Does all that can be done without waiting. Returns false if that was nothing.
  bool run();
  CUresult own_result() const { return own_result_; }

 private:
  void settle_jobs();
  bool issue_next();
  bool issue(Entry& entry);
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
  Operations ended_;  // Destroyed without the lock, since that may call the driver.
};

}  // namespace longhaul::runtime
