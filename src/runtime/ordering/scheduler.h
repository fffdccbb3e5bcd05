// The scheduler keeps the program's order around jobs. The driver believes that a kernel has finished when
// its first slice has, so work that the program orders after a job must be held back until the job's last
// slice.
//
// Policy. Each stream with unfinished work has a queue, and every entry has a number from one counter. A call
// with nothing before it takes a DirectCall and goes straight to the driver. Any other call becomes an
// Operation in its stream's queue, or takes a DirectCall that waits there. An entry is issued when it is
// first in its queue, and no stream that CUDA orders with its own has an older entry or a DirectCall. The
// exception is a chain: short jobs and memsets are launched behind a job that is still in its first slice,
// and skip themselves on the device if that job suspends. They are then issued again. Streams that CUDA does
// not order never wait for each other. When a job is cancelled or abandoned, what was queued behind it is
// dropped. Calls with a Pass (passes.h) have a queue of their own, so one stream may have several queues.
//
// Waiters (waiters/waiters.h). Natively, older work is in the hardware queues before younger work. A job's
// later slices, and what is held behind them, are not, so a younger waiter could block the very work that it
// waits for. A call is therefore *guarded* while its context has an older entry in any queue:
//
// - It is held until the waiters before it in its own stream have ended.
// - A wait for a value or an event is carried out on the host.
// - Any other waiter is issued with nothing behind it, and keeps its entry until it has ended.
// - A kernel that could fill the device waits for the older jobs.
//
// Stalls (device/stall_notice.h). A stalled call may be waiting for a job that waits for the caller. If that
// seems so, the work before the call is given to the driver unsliced, which is where it would be natively.
//
// Threads. The scheduler has no thread of its own. Whoever calls it moves the queues on, because handing over
// to another thread would leave the device idle between slices. There are four kinds of caller:
//
// - A thread that submits work moves its own queue on, and returns.
// - A thread that waits moves every queue on, in the loop of WaitPolicy.
// - The background thread does so while no thread waits. It sleeps until a slice is nearly due.
// - The relief thread does so only while another thread is stuck in the driver with a queue claimed. The
//   standby thread finds that out. It claims no queue, so it can name a stall even if both others are stuck.
//
// Locks. `mutex_` guards the set of queues, their entries and their flags. It is never held across a driver
// call. To call the driver for a queue, a thread claims the queue and unlocks. Only that thread then uses the
// queue's operations and its DeviceStream, or removes entries, though others may still append. So a call that
// blocks in the driver holds up only its own queue. docs/runtime.md gives the order of all locks.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/device/stall_notice.h"
#include "runtime/device/wait_policy.h"
#include "runtime/jobs/context_errors.h"
#include "runtime/ordering/operation.h"

namespace longhaul::runtime {

// Any thread may use the Scheduler.
class Scheduler {
  struct Queue;

 public:
  // These are called without the scheduler's lock.
  struct Listener {
    // This is called when work is left for the background thread to poll. `held` says that some of it has not
    // been issued yet.
    std::function<void(bool held)> on_work;
    // This is called when a held call, whose hook returned success, fails as it is issued. It is not called
    // if the cause is a kernel's fault.
    std::function<void(CUresult)> on_late_failure;
    // This is called on the program's thread, before a waiter is issued or held.
    std::function<void(CUcontext)> before_waiter = [](CUcontext /*unused*/) {};
    // This is called after a series of held launches that may be timed as one group.
    std::function<void()> end_group = [] {};
  };

  // While this exists, one call may bypass the queue and go to the driver. Nothing that is ordered with that
  // call is issued meanwhile.
  class DirectCall {
   public:
    // Use Blocking for a call that natively waits for the earlier work of its stream. After AfterWaiting, the
    // call and the work before it are guarded for kWaiterPatience at most, since they may be waiting for the
    // caller, and the wait has a StallNotice.
    enum class When : std::uint8_t { OnlyNow, AfterWaiting, Blocking };

    DirectCall(Scheduler& scheduler, const Stream& stream, When when, Work work = Work::Finite);
    DirectCall(const DirectCall&) = delete;
    DirectCall& operator=(const DirectCall&) = delete;
    ~DirectCall();

    // Returns whether the call may go ahead. That is false only for When::OnlyNow, behind unfinished work.
    explicit operator bool() const { return granted_; }

   private:
    bool is_free(std::unique_lock<std::mutex>& lock, const Pass& pass, Work work);
    void wait_in_queue(std::unique_lock<std::mutex>& lock, When when);
    bool follow_stand_in(std::unique_lock<std::mutex>& lock);

    Scheduler& scheduler_;
    Stream stream_;
    bool granted_ = false;
    Queue* queue_ = nullptr;  // A DirectCall that had to wait has an entry in this queue.
    std::optional<Waiters::Issuing> issuing_;
  };

  Scheduler(const driver::Driver& api, Clock clock, Listener listener)
      : api_(api), clock_(clock), listener_(std::move(listener)), waiters_(api) {}

  // Appends the operations to the stream's queue, with no other entry between them, and issues what it can.
  // Returns the first error of those that were issued at once.
  CUresult submit(const Stream& stream, std::span<std::unique_ptr<Operation>> operations);
  CUresult submit(const Stream& stream, std::unique_ptr<Operation> operation) {
    return submit(stream, {&operation, 1});
  }

  // Makes the call now, ahead of the stream's held work, in the stream that this work will be issued to.
  CUresult issue_early(const Stream& stream, const Call::Issue& call);
  // The driver may reuse the handle, so the stream is destroyed only when its held work has been issued.
  CUresult destroy_stream(const Stream& stream);
  // Call this before the stream is captured, so that its held work stays out of the capture.
  CUresult move_to_stand_in(const Stream& stream);

  // These wait only for work that was submitted before the call, so another thread's launches cannot prolong
  // the wait. They wait for a job of the library only through its place.
  void wait_for(const Stream& stream);
  // This form also ends once `is_wanted`, which is called under the scheduler's lock, returns false.
  void wait_for(CUcontext context, const std::function<bool()>& is_wanted = {});
  // The wait for contexts other than the current one has a StallNotice.
  void wait_for_all();
  // Does wait_for_all(), and returns the lasting error of the current context.
  CUresult synchronise();
  // Moves all work on until `done` returns true. It and `policy.may_sleep` are called under the scheduler's
  // lock.
  void wait_until(const std::function<bool()>& done, const WaitPolicy& policy = {});
  // Moves all work on until `operation`, which is in no queue, is ready.
  void wait_until_ready(const Operation& operation, const WaitPolicy& policy);

  // Makes a call of the program's that loads code, or that does unless the code is loaded already. If there
  // are waiters, it first lets the older work end, which the load would block.
  enum class Loads : std::uint8_t { Surely, Perhaps };
  CUresult load_code(CUcontext context, Loads loads, const std::function<CUresult()>& call);

  bool is_idle() const { return queue_count_ == 0; }
  // Returns whether any job is in flight and not resting.
  bool has_running_job();
  // Polls, and returns whether a call on the stream would have unfinished work before it in any queue.
  bool has_work_before(const Stream& stream);
  // Returns whether a job of the library cannot start until another, which is paused, is over.
  bool is_behind_paused_job(JobNumber job);
  // Moves every queue on as far as it can go without waiting.
  void poll();

  // The background, standby and relief threads call these. They return how long to sleep, or nothing if there
  // is no work. stand_by() calls `wake_relief` if a thread is stuck.
  std::optional<Duration> poll_in_background();
  std::optional<Duration> stand_by(const std::function<void()>& wake_relief);
  std::optional<Duration> relieve();

  // Returns a number that stands for all work submitted so far.
  std::uint64_t newest();
  // Returns whether all the work that a result of newest() stands for has left the queues.
  bool has_ended(std::uint64_t newest);

  AttachedMemory& attached_memory() { return stand_ins_.attached_memory(); }
  ContextErrors& errors() { return errors_; }
  Waiters& waiters() { return waiters_; }
  Passes& passes() { return passes_; }

  // Drops the work and the errors of a context that is gone.
  void forget(CUcontext context);

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Number = std::uint64_t;
  static constexpr Number kNone = ~Number{0};

  // Says who is moving a queue on. With JobsOnly, jobs advance but nothing new is issued.
  enum class Effort : std::uint8_t { JobsOnly, Submitting, Background, Waiting };

  struct Entry {
    Number number;
    std::unique_ptr<Operation> operation;  // It is null for the place of a DirectCall.
    bool is_dropped = false;               // It will not be issued, since work before it was cancelled.
    bool ends_stream = false;              // The operation destroys the stream.
    bool is_running = false;     // It is a waiter that was issued bare, and has not been followed up.
    bool has_suspended = false;  // Its job has run a slice, so no waiter is before it.
    bool is_advancing = false;   // Its job does not seem to be spinning.
    bool yields = false;         // It yields to a stall. This is kept up to date only while one is possible.
    bool runs_unsliced = false;  // It is a sliced launch that has given way to a stall.
    std::optional<TimePoint> awaited_since;  // This is when younger work first waited for its job.
    Author author = Author::current();

    JobNumber job() const { return operation ? operation->job_in_place() : 0; }
  };

  struct Queue {
    Queue(const driver::Driver& api, StandInPool& stand_ins, const Stream& of)
        : stream(of), device_stream(api, stand_ins, of) {}

    // Returns the number of the oldest entry that other work must still wait for, or kNone. Earlier entries
    // have ended, or are in a stream whose order the driver keeps.
    Number oldest() const { return std::min(unconfirmed, entries.empty() ? kNone : entries.front().number); }

    bool holds_back_waiters(Number number) const;
    bool is_older(CUcontext context, Number number) const;
    bool holds_up(const Operation& operation) const;
    bool holds_up(const Queue& other) const;

    Stream stream;
    Pass pass;  // The calls of all its entries were made with this pass.
    std::deque<Entry> entries;
    std::size_t in_flight = 0;  // This many entries at the front are launched jobs, or part of their chain.
    bool claimed = false;
    bool was_claimed = false;  // It has been claimed without a break since the standby thread last looked.
    DeviceStream device_stream;
    bool needs_stand_in = false;
    // Of the entries that were issued to a stand-in stream, these are the oldest that is not known to have
    // ended, and the oldest that no fence follows yet.
    Number unconfirmed = kNone;
    Number unfenced = kNone;
    Duration nap{};           // The background thread may leave the queue alone for this long.
    bool was_polled = false;  // A submitting thread has moved it on since the background thread last looked.
    bool is_resting = false;  // Its job's next slice is being held back.
    bool has_first_launches = false;  // One of its entries may hold back waiters.
    Number unguarded_through = 0;     // The entries up to this one are not guarded.
    Number unsliced_through = 0;      // The entries up to this one run unsliced if they can.
    TimePoint claimed_since;          // The standby thread first saw the current claim at this time.
    TimePoint stall_checked;          // notice_stall() last looked for the cause of a stall at this time.
    std::optional<TimePoint> due;     // Its job's running slice should end at this time.
  };

  // Names the work that a thread waits for: the entries up to `through`, in the queues that `includes`
  // accepts.
  struct Awaited {
    Number through;
    std::function<bool(const Queue&)> includes;
  };

  class Claim;
  class Pump;

  // With no `pass`, these two take any of the stream's queues.
  Queue* find_queue(const Stream& stream, const Pass* pass = nullptr);
  Queue* unclaimed_queue(Lock& lock, const Stream& stream, const Pass* pass = nullptr);
  tl::expected<Queue*, CUresult> open_queue(Lock& lock, const Stream& stream, const Pass& pass);
  bool is_passed(const Queue& queue, const Pass& pass) const;
  bool follows_covered_job(JobNumber job, const Stream& stream, const Pass& pass) const;
  bool is_behind_work(const Stream& stream, const Pass& pass) const;
  CUresult move_queues_to_stand_ins(const Stream& stream);
  bool is_first_in_line(const Queue& queue, Number number) const;
  bool are_all_jobs_resting() const;
  bool pump_all(Lock& lock, Effort effort);
  template <class Predicate>
  void drive_until(Lock& lock, const Predicate& done, const WaitPolicy& policy = {},
                   const Awaited* awaited = nullptr);
  template <class Predicate>
  void wait_for_submitted(const Predicate& matters, Number through = kNone);
  void cancel_dependents(Queue& queue, Number number, bool tells_authors);
  bool has_older_work(CUcontext context, Number number) const;
  bool is_guarded(const Queue& queue, Number number) const;
  bool awaits_older_jobs(Lock& lock, CUcontext context, Number number, bool outlasts_patience);
  void notice_stall(Lock& lock, Queue& queue, TimePoint since, const char* cause);
  std::vector<Queue*> queues_of(const Awaited& awaited);
  std::string unslice(const Awaited& awaited);
  void review_stall(Lock& lock, const StallNotice& notice, const Awaited* awaited);

  const driver::Driver& api_;
  Clock clock_;
  Listener listener_;
  StandInPool stand_ins_{api_};
  ContextErrors errors_;
  Waiters waiters_;
  std::atomic<bool> has_noticed_stall_ = false;
  Passes passes_;
  std::atomic<std::size_t> queue_count_ = 0;

  std::mutex mutex_;
  std::map<Number, Queue> queues_;
  std::vector<const Stream*> direct_calls_;  // These are the DirectCalls that hold no place in a queue.
  Number last_number_ = 0;
  int drivers_ = 0;       // This many threads are moving every queue on, so the background thread need not.
  int long_blocked_ = 0;  // This many of those are in a long blocking wait.
  int stalls_ = 0;        // This many threads are waiting under a StallNotice.
  // A stall has been ended by unslicing. From then on no job starts behind a waiter, because a job cannot be
  // withdrawn before its first slice has ended.
  bool has_unsliced_ = false;
  bool is_stuck_ = false;  // The standby thread saw a queue stay claimed from one look to the next.
};

}  // namespace longhaul::runtime
