// Keeps the program's order around jobs. The driver believes a kernel finished when its first slice has, so
// later work waits here, in a queue for each stream. Whoever calls the scheduler moves the queues on: handing
// over to another thread would leave the device idle between slices.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "runtime/ordering/operation.h"

namespace longhaul::runtime {

// Any thread may use it.
class Scheduler {
  struct Queue;

 public:
  struct Listener {
    // Work is left that somebody must tend. `held` says that some of it waits to be issued.
    std::function<void(bool held)> on_work;
    // A call that had returned success failed when it was issued, and not because a kernel has faulted.
    std::function<void(CUresult)> on_late_failure;
  };

  // Leave for one call to go straight to the driver. While it lives, nothing that is ordered with it is
  // issued.
  class Turn {
   public:
    enum class When : std::uint8_t { OnlyNow, AfterWaiting };

    Turn(Scheduler& scheduler, const Stream& stream, When when);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    explicit operator bool() const { return granted_; }

   private:
    Scheduler& scheduler_;
    Stream stream_;
    bool granted_ = false;
    Queue* queue_ = nullptr;  // In which it holds a place, if it had to wait.
  };

  Scheduler(const driver::Driver& api, Clock clock, Listener listener)
      : api_(api), clock_(clock), listener_(std::move(listener)) {}

  // Adds the operations with nothing between them. Returns the first error of those that are issued at once.
  CUresult submit(const Stream& stream, std::span<std::unique_ptr<Operation>> operations);
  CUresult submit(const Stream& stream, std::unique_ptr<Operation> operation) {
    return submit(stream, {&operation, 1});
  }

  // For a call that may overtake held work, but that held work must come after.
  CUresult issue_early(const Stream& stream, const Call::Issue& call);
  // The driver may reuse the handle, so it is told only when held work has been issued.
  CUresult destroy_stream(const Stream& stream);
  // Before a capture, which our own calls must stay out of.
  CUresult vacate(const Stream& stream);

  // These wait only for what has been submitted, so another thread's launches cannot starve them.
  void wait_for(const Stream& stream);
  void wait_for(CUcontext context);
  void wait_for_all();
  // Drives all work until the flag is set.
  void wait_until(const std::atomic<bool>& flag);
  // Or until `done`, which is called under the scheduler's lock.
  void wait_until(const std::function<bool()>& done);

  bool has_errors() const { return has_errors_; }
  bool is_idle() const { return queue_count_ == 0; }
  bool has_work_before(const Stream& stream);
  // Does all that can be done without waiting, for a caller that is asking whether it has been.
  void hurry();

  // A half-done job spoils its context as a fault does. Calls there must return this, unless it is success.
  CUresult error_of(CUcontext context);
  // For a synchronising call: the same, or else, once, a cancellation or a late failure.
  CUresult take_error(CUcontext context);

  // For background threads. They say how long to sleep; empty if there is no work.
  std::optional<Duration> tend();
  // Issuing a call can block in the driver, and a second thread then keeps the other queues going.
  std::optional<Duration> stand_by();

  // Drops the context's work and its errors.
  void forget(CUcontext context);

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Number = std::uint64_t;  // Gives all entries one order.
  static constexpr Number kNone = ~Number{0};

  enum class Effort : std::uint8_t { JobsOnly, Submitting, Background, Waiting };

  struct Entry {
    Number number;
    std::unique_ptr<Operation> operation;  // Null for a Turn's place.
    bool doomed = false;
    bool ends_stream = false;
  };

  struct Queue {
    Queue(const driver::Driver& api, ProxyPool& proxies, const Stream& of)
        : stream(of), track(api, proxies, of) {}

    // Everything before it has ended, or is in a stream whose order the driver keeps.
    Number oldest() const { return std::min(unconfirmed, entries.empty() ? kNone : entries.front().number); }

    Stream stream;
    std::deque<Entry> entries;
    std::size_t in_flight = 0;  // The first entries are jobs that have been launched, or part of their chain.
    // Only the thread that has claimed the queue uses its track and operations, or removes entries.
    bool claimed = false;
    bool was_claimed = false;  // Without a break since the standby thread last looked.
    Track track;
    bool diverts = false;
    // In a proxy: the oldest entry not known to have ended, and the oldest that no fence covers yet.
    Number unconfirmed = kNone;
    Number unfenced = kNone;
    Duration nap{};
    bool is_attended = false;  // A caller has moved it on since the background thread last looked.
    bool is_resting = false;   // Its job is paused.
  };

  struct Errors {
    CUresult lasting = CUDA_SUCCESS;
    CUresult once = CUDA_SUCCESS;
  };

  class Claim;
  class Pump;

  Queue* find_queue(const Stream& stream);
  Queue* claim_queue(Lock& lock, const Stream& stream);
  tl::expected<Queue*, CUresult> open_queue(Lock& lock, const Stream& stream);
  bool is_first_in_line(const Queue& queue, Number number) const;
  bool pump_all(Lock& lock, Effort effort);
  template <class Predicate>
  void drive_until(Lock& lock, const Predicate& done);
  template <class Predicate>
  void wait_for_submitted(const Predicate& matters);
  void doom_after(Queue& queue, Number number);
  Errors& errors_of(CUcontext context);

  const driver::Driver& api_;
  Clock clock_;
  Listener listener_;
  ProxyPool proxies_;
  std::atomic<std::size_t> queue_count_ = 0;
  std::atomic<bool> has_errors_ = false;

  std::mutex mutex_;                // Never held across a driver call.
  std::map<Number, Queue> queues_;  // Of the streams that have work.
  std::vector<const Stream*> direct_calls_;
  std::map<CUcontext, Errors> errors_;
  Number last_number_ = 0;
  int waiters_ = 0;
  bool is_stuck_ = false;
};

}  // namespace longhaul::runtime
