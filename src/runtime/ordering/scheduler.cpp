#include "runtime/ordering/scheduler.h"

#include <algorithm>
#include <utility>

#include "platform/interrupt_deferral.h"
#include "runtime/ordering/scheduler_pump.h"

namespace longhaul::runtime {
namespace {

using namespace std::chrono_literals;

// A call blocks if its queue has this many entries. The driver blocks too when its own, much shorter, queue
// is full.
constexpr std::size_t kLongestQueue = 1 << 14;
constexpr Duration kStandbyNap = 2ms;
constexpr Duration kDoze = 1ms;  // This is the background thread's longest sleep while there are queues.
// It sleeps for this long if a submitting thread is polling a queue.
constexpr Duration kBrieflyAway = 100us;
// Both threads sleep for this long during a long blocking wait, which should leave the processor idle.
constexpr Duration kBesideBlockedNap = 10ms;

}  // namespace

template <class Predicate>
void Scheduler::drive_until(Lock& lock, const Predicate& done, const WaitPolicy& policy,
                            const Awaited* awaited) {
  using Polled = WaitPolicy::Polled;
  if (done()) return;
  CountedIf waiter(drivers_);
  CountedIf blocked(long_blocked_);
  platform::InterruptDeferral deferral;
  Pace pace(api_, policy.blocks);
  StallNotice* const notice = StallNotice::current();
  CountedIf stall(stalls_);
  stall.set(notice != nullptr);
  const auto poll_all = [&](bool sleeps) {
    if (notice && notice->has_come_due()) review_stall(lock, *notice, awaited);
    waiter.set(!sleeps);  // A thread that sleeps leaves the queues to the background thread.
    blocked.set(!sleeps && pace.is_long_and_blocking());
    const bool moved = pump_all(lock, Effort::Waiting);
    if (done()) {
      if (moved) pump_all(lock, Effort::Waiting);  // Progress in one queue may have unblocked another.
      if (done() && !deferral.holds_one()) return Polled::Done;
    }
    if (moved && !deferral.holds_one()) return Polled::Progress;
    for (const auto& [key, queue] : queues_) {
      if (queue.due) pace.expect(*queue.due);
    }
    return are_all_jobs_resting() ? Polled::AllPaused : Polled::Nothing;
  };
  // The program's SIGINT handler runs only during this pause, when the thread holds neither the lock nor a
  // claim.
  policy.wait(
      poll_all,
      [&](const auto& pause) {
        unlocked(lock, [&] {
          deferral.suspend();
          pause();
          deferral.resume();
        });
      },
      pace);
}

// Returns whether at least one job is in flight, and every such job is resting.
bool Scheduler::are_all_jobs_resting() const {
  const auto rests = [](const auto& entry) { return entry.second.in_flight > 0 && entry.second.is_resting; };
  const auto runs = [](const auto& entry) { return entry.second.in_flight > 0 && !entry.second.is_resting; };
  return std::ranges::any_of(queues_, rests) && std::ranges::none_of(queues_, runs);
}

template <class Predicate>
void Scheduler::wait_for_submitted(const Predicate& matters, Number through) {
  if (is_idle()) return;
  const Pass pass = passes_.of_caller();
  Lock lock(mutex_);
  const Number newest = std::min(last_number_, through);
  const auto is_awaited = [&](const Queue& queue) {
    return queue.oldest() <= newest && !queue.stream.of_library_jobs && matters(queue.stream) &&
           !is_passed(queue, pass);
  };
  const auto done = [&] {
    return std::ranges::none_of(queues_, [&](const auto& entry) { return is_awaited(entry.second); });
  };
  const Awaited awaited = {newest, std::cref(is_awaited)};
  drive_until(lock, done, {}, &awaited);
}

Scheduler::DirectCall::DirectCall(Scheduler& scheduler, const Stream& stream, When when, Work work)
    : scheduler_(scheduler), stream_(stream) {
  if (work == Work::Waiter) scheduler.listener_.before_waiter(stream.context);
  const Pass pass = scheduler.passes_.of_caller();
  Lock lock(scheduler.mutex_);
  granted_ = is_free(lock, pass, work);
  if (!granted_ && when != When::OnlyNow) {
    granted_ = true;
    // Opening a queue fails only in a context that has faulted, where order does not matter.
    queue_ = scheduler.open_queue(lock, stream, pass).value_or(nullptr);
  }
  if (queue_) wait_in_queue(lock, when);
  if (granted_ && !queue_) scheduler.direct_calls_.push_back(&stream_);
  lock.unlock();
  if (granted_) scheduler.attached_memory().follow(stream, stream.handle);
  if (granted_ && work == Work::Waiter) issuing_.emplace(scheduler.waiters_, stream, stream.handle);
}

// Returns whether the call has no unfinished work before it in any queue, and need not be guarded.
bool Scheduler::DirectCall::is_free(Lock& lock, const Pass& pass, Work work) {
  if (scheduler_.is_behind_work(stream_, pass)) return false;
  if (!scheduler_.has_older_work(stream_.context, kNone)) return true;
  if (work == Work::Waiter) return false;
  return scheduler_.waiters_.is_empty() || (!unlocked(lock, [&] {
           return scheduler_.waiters_.any_before(stream_);
         }) && !scheduler_.is_behind_work(stream_, pass));
}

void Scheduler::DirectCall::wait_in_queue(Lock& lock, When when) {
  const Number number = ++scheduler_.last_number_;
  queue_->entries.push_back({number});
  const TimePoint began = scheduler_.clock_();
  std::optional<StallNotice> notice;
  if (when == When::AfterWaiting)
    notice.emplace("a copy or other call on a stream", "longhaul cannot make it later for the program");
  const auto is_turn = [&] {
    if (when == When::AfterWaiting && scheduler_.clock_() - began > kWaiterPatience) {
      for (auto& [key, queue] : scheduler_.queues_) {
        if (are_ordered(queue.stream, stream_))
          queue.unguarded_through = std::max(queue.unguarded_through, number);
      }
    }
    if (queue_->entries.front().number != number || !scheduler_.is_first_in_line(*queue_, number))
      return false;
    if (scheduler_.is_guarded(*queue_, number) &&
        unlocked(lock, [&] { return scheduler_.waiters_.any_before(stream_); }))
      return false;
    return queue_->oldest() == number || (when == When::AfterWaiting && follow_stand_in(lock));
  };
  const Awaited awaited = {number, [this](const Queue& queue) { return &queue == queue_; }};
  scheduler_.drive_until(lock, is_turn, {}, &awaited);
}

// Tries to order the call behind the unconfirmed work of its own queue, so that the host need not wait for
// that. Another kind of stream may have a stand-in because of a capture, which this would invalidate.
bool Scheduler::DirectCall::follow_stand_in(Lock& lock) {
  if (stream_.handle != CU_STREAM_PER_THREAD || queue_->claimed) return false;
  const Claim claim(scheduler_, *queue_);
  return unlocked(lock, [&] { return queue_->device_stream.order_program_behind_stand_in(); }) ==
         CUDA_SUCCESS;
}

Scheduler::DirectCall::~DirectCall() {
  if (!granted_) return;
  issuing_.reset();
  Lock lock(scheduler_.mutex_);
  if (!queue_) {
    std::erase(scheduler_.direct_calls_, &stream_);
  } else {
    spin_until([&] { return !queue_->claimed; }, [&](const auto& pause) { unlocked(lock, pause); });
    const Claim claim(scheduler_, *queue_);

    // The direct call went to the program's stream, so later entries in the stand-in stream must wait for it.
    if (queue_->device_stream.has_stand_in() &&
        (queue_->entries.size() > 1 || queue_->unconfirmed != kNone)) {
      unlocked(lock, [&] {
        const driver::ContextScope scope(scheduler_.api_, stream_.context);
        queue_->device_stream.use_stand_in();
      });
      queue_->unconfirmed = queue_->unfenced = queue_->oldest();
    }
    queue_->entries.pop_front();
  }
  if (!queue_ || scheduler_.queues_.empty()) return;
  lock.unlock();
  scheduler_.listener_.on_work(true);
}

Scheduler::Queue* Scheduler::find_queue(const Stream& stream, const Pass* pass) {
  for (auto& [number, queue] : queues_) {
    if (queue.stream.context == stream.context && queue.stream.handle == stream.handle &&
        queue.stream.thread == stream.thread && (!pass || queue.pass == *pass)) {
      return &queue;
    }
  }
  return nullptr;
}

// Waits until no thread has the stream's queue claimed. Returns the queue, or null if the stream has none.
Scheduler::Queue* Scheduler::unclaimed_queue(Lock& lock, const Stream& stream, const Pass* pass) {
  Queue* queue = nullptr;
  spin_until([&] { return !(queue = find_queue(stream, pass)) || !queue->claimed; },
             [&](const auto& pause) { unlocked(lock, pause); });
  return queue;
}

// Returns the stream's queue, and makes one if there is none. The caller must add an entry before it unlocks,
// or the empty queue may be removed.
tl::expected<Scheduler::Queue*, CUresult> Scheduler::open_queue(Lock& lock, const Stream& stream,
                                                                const Pass& pass) {
  if (Queue* known = find_queue(stream, &pass)) return known;
  // If the legacy stream's work goes to a stand-in stream, the driver does not order it with a blocking
  // stream's work. That stream then needs a stand-in too, so that the scheduler keeps the order.
  const Queue* legacy = find_queue({.context = stream.context});
  Queue& queue = queues_.try_emplace(++last_number_, api_, stand_ins_, stream).first->second;
  queue_count_ = queues_.size();
  queue.pass = pass;
  queue.needs_stand_in =
      stream.handle == CU_STREAM_PER_THREAD || (stream.blocking && legacy && legacy->needs_stand_in);
  if (!queue.needs_stand_in) return &queue;

  queue.claimed = true;
  const CUresult result = unlocked(lock, [&] {
    const driver::ContextScope scope(api_, stream.context);
    return queue.device_stream.use_stand_in();
  });
  queue.claimed = false;
  if (result == CUDA_SUCCESS) return &queue;
  const Claim remove_if_empty(*this, queue);
  return tl::unexpected(result);
}

// Returns whether a call that is made on the stream with this pass has unfinished work before it.
bool Scheduler::is_behind_work(const Stream& stream, const Pass& pass) const {
  return std::ranges::any_of(queues_, [&](const auto& entry) {
    const Queue& queue = entry.second;
    return queue.oldest() != kNone && are_ordered(queue.stream, stream) && !is_passed(queue, pass);
  });
}

// Returns whether no stream that is ordered with the queue's has an entry older than `number`, or a
// DirectCall.
bool Scheduler::is_first_in_line(const Queue& queue, Number number) const {
  const auto is_ahead = [&](const auto& other) {
    return &other.second != &queue && other.second.oldest() < number &&
           are_ordered(other.second.stream, queue.stream) && !is_passed(other.second, queue.pass);
  };
  return std::ranges::none_of(queues_, is_ahead) &&
         std::ranges::none_of(direct_calls_,
                              [&](const Stream* call) { return are_ordered(*call, queue.stream); });
}

CUresult Scheduler::submit(const Stream& stream, std::span<std::unique_ptr<Operation>> operations) {
  // The jobs in one of the library's own streams stay in one queue, whoever launches them.
  const Pass pass = stream.of_library_jobs ? Pass() : passes_.of_caller();
  Lock lock(mutex_);
  drive_until(lock, [&] {
    const Queue* known = find_queue(stream, &pass);
    return !known || known->entries.size() < kLongestQueue;
  });
  const auto opened = open_queue(lock, stream, pass);
  if (!opened) return opened.error();
  Queue& queue = **opened;
  const Number first = last_number_ + 1;
  for (auto& operation : operations) {
    operation->on_queued();
    queue.has_first_launches = queue.has_first_launches || operation->holds_back_waiters();
    queue.entries.push_back({++last_number_, std::move(operation)});
  }

  CUresult result = CUDA_SUCCESS;
  bool held = true;
  if (!queue.claimed) {
    Pump pump(*this, lock, queue, Effort::Submitting, first, last_number_ + 1);
    pump.run();
    result = pump.own_result();
    held = queue.entries.size() > queue.in_flight && queue.in_flight < Chain::kFetchEvery;
  }
  lock.unlock();
  listener_.on_work(held);
  return result;
}

CUresult Scheduler::issue_early(const Stream& stream, const Call::Issue& call) {
  Lock lock(mutex_);
  Queue* queue = unclaimed_queue(lock, stream);
  if (!queue) return unlocked(lock, [&] { return call(stream.handle); });
  const Claim claim(*this, *queue);
  return unlocked(lock, [&] { return call(queue->device_stream.handle()); });
}

CUresult Scheduler::destroy_stream(const Stream& stream) {
  const auto destroy = [this, stream](CUstream /*unused*/, CUresult /*why*/ = CUDA_SUCCESS) {
    waiters_.before_destroying(stream);
    attached_memory().release(stream);
    return api_.cuStreamDestroy_v2(stream.handle);
  };
  Lock lock(mutex_);
  if (!unclaimed_queue(lock, stream)) return unlocked(lock, [&] { return destroy(nullptr); });
  const auto queue = open_queue(lock, stream, {});  // Without a pass, it waits for all the stream's work.
  if (!queue) return queue.error();
  (*queue)->entries.push_back({++last_number_, std::make_unique<Call>(destroy, destroy), false, true});
  return CUDA_SUCCESS;
}

CUresult Scheduler::move_to_stand_in(const Stream& stream) {
  const CUresult result = is_idle() ? CUDA_SUCCESS : move_queues_to_stand_ins(stream);
  waiters_.before_capture(stream);
  return result;
}

CUresult Scheduler::move_queues_to_stand_ins(const Stream& stream) {
  Lock lock(mutex_);
  // Held work that is issued to the legacy stream would invalidate a blocking stream's capture too. So the
  // legacy stream moves as well, with every stream that is ordered with it. It moves last, so that its
  // stand-in stream waits for all that the others have issued.
  Queue* legacy = stream.blocking ? find_queue({.context = stream.context}) : nullptr;
  if (legacy) legacy->needs_stand_in = true;
  std::vector<std::pair<Stream, Pass>> moving;
  for (const auto& [number, queue] : queues_) {
    if (are_ordered(queue.stream, legacy ? legacy->stream : stream))
      moving.emplace_back(queue.stream, queue.pass);
  }
  std::ranges::stable_partition(moving,
                                [](const auto& each) { return each.first.handle != CU_STREAM_LEGACY; });
  for (const auto& [each, pass] : moving) {
    Queue* queue = unclaimed_queue(lock, each, &pass);
    if (!queue || queue->device_stream.has_stand_in()) continue;
    queue->needs_stand_in = true;
    const Claim claim(*this, *queue);
    const CUresult result = unlocked(lock, [&] {
      const driver::ContextScope scope(api_, queue->stream.context);
      return queue->device_stream.use_stand_in();
    });
    if (result != CUDA_SUCCESS) return result;
  }
  return CUDA_SUCCESS;
}

// Moves every unclaimed queue on. Returns whether any made progress.
bool Scheduler::pump_all(Lock& lock, Effort effort) {
  bool moved = false;
  for (auto next = queues_.begin(); next != queues_.end();) {
    const Number key = next->first;
    Queue& queue = next->second;
    // The background thread leaves a queue to a thread that is submitting to it, because two threads in the
    // driver at once are slower than one.
    if (effort == Effort::Background && std::exchange(queue.was_polled, false)) {
      queue.nap = kBrieflyAway;
    } else if (!queue.claimed) {
      moved = Pump(*this, lock, queue, effort).run() || moved;
    }
    next = queues_.upper_bound(key);
  }
  return moved;
}

void Scheduler::wait_for(const Stream& stream) {
  wait_for_submitted([&](const Stream& other) { return are_ordered(other, stream); });
}

void Scheduler::wait_for(CUcontext context, const std::function<bool()>& is_wanted) {
  wait_for_submitted(
      [&](const Stream& other) { return other.context == context && (!is_wanted || is_wanted()); });
}

void Scheduler::wait_for_all() {
  if (is_idle()) return;
  const Number through = newest();
  CUcontext current = nullptr;
  if (api_.cuCtxGetCurrent(&current) == CUDA_SUCCESS)
    wait_for_submitted([&](const Stream& other) { return other.context == current; }, through);
  const StallNotice notice("a call that synchronises", "it may concern that kernel's context too");
  wait_for_submitted([](const Stream& /*unused*/) { return true; }, through);
}

CUresult Scheduler::synchronise() {
  wait_for_all();
  CUcontext current = nullptr;
  return api_.cuCtxGetCurrent(&current) == CUDA_SUCCESS ? errors_.lasting(current) : CUDA_SUCCESS;
}

void Scheduler::wait_until(const std::function<bool()>& done, const WaitPolicy& policy) {
  Lock lock(mutex_);
  drive_until(lock, done, policy);
}

void Scheduler::wait_until_ready(const Operation& operation, const WaitPolicy& policy) {
  Lock lock(mutex_);
  const Awaited awaited = {last_number_, [&](const Queue& queue) { return queue.holds_up(operation); }};
  drive_until(lock, [&] { return operation.is_ready(); }, policy, &awaited);
}

CUresult Scheduler::load_code(CUcontext context, Loads loads, const std::function<CUresult()>& call) {
  if (is_idle()) return call();
  Lock lock(mutex_);
  const Number number = last_number_ + 1;
  const auto is_past_waiting = [&] {
    return !has_older_work(context, number) ||
           (loads == Loads::Perhaps && !awaits_older_jobs(lock, context, number, true));
  };
  // No queue is moved on while `loading` is true, because issuing a waiter would wait for it.
  while (true) {
    lock.unlock();
    if (const Waiters::Loading loading(waiters_, context); loading) return call();
    lock.lock();
    if (is_past_waiting()) return unlocked(lock, call);
    drive_until(
        lock, [&] { return is_past_waiting() || !unlocked(lock, [&] { return waiters_.any_in(context); }); });
  }
}

void Scheduler::poll() {
  if (is_idle()) return;
  Lock lock(mutex_);
  if (pump_all(lock, Effort::Waiting)) pump_all(lock, Effort::Waiting);
}

bool Scheduler::has_running_job() {
  if (is_idle()) return false;
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(
      queues_, [](const auto& entry) { return entry.second.in_flight > 0 && !entry.second.is_resting; });
}

bool Scheduler::has_work_before(const Stream& stream) {
  poll();
  const Pass pass = passes_.of_caller();
  const std::lock_guard lock(mutex_);
  return is_behind_work(stream, pass);
}

// Marks as dropped every entry after `number` in the streams that are ordered with the queue's. If that drops
// work in the legacy stream, it goes on from there, because every blocking stream waits for that stream.
void Scheduler::cancel_dependents(Queue& queue, Number number, bool tells_authors) {
  for (auto& [key, other] : queues_) {
    if (!are_ordered(other.stream, queue.stream)) continue;
    Number first = kNone;
    for (Entry& entry : other.entries) {
      if (entry.number <= number || std::exchange(entry.is_dropped, true)) continue;
      first = std::min(first, entry.number);
      if (tells_authors) errors_.set_lost(other.stream.context, entry.author);
    }
    if (first != kNone && &other != &queue && other.stream.handle == CU_STREAM_LEGACY)
      cancel_dependents(other, first, tells_authors);
  }
}

std::optional<Duration> Scheduler::poll_in_background() {
  if (is_idle()) return std::nullopt;
  Lock lock(mutex_);
  if (drivers_ > 0) {
    if (is_stuck_) pump_all(lock, Effort::JobsOnly);
    return long_blocked_ > 0 && !is_stuck_ ? kBesideBlockedNap : kDoze;
  }
  // Progress in one queue may have unblocked another, so the next poll follows at once.
  if (pump_all(lock, Effort::Background) && queues_.size() > 1) return 0ns;
  Duration nap = kDoze;
  for (const auto& [key, queue] : queues_) nap = std::min(nap, queue.nap);
  return nap;
}

std::optional<Duration> Scheduler::stand_by(const std::function<void()>& wake_relief) {
  if (is_idle()) return std::nullopt;
  Lock lock(mutex_);
  is_stuck_ = false;
  Queue* stuck_job = nullptr;
  for (auto& [key, queue] : queues_) {
    const bool is_stuck = std::exchange(queue.was_claimed, queue.claimed);
    if (!is_stuck) queue.claimed_since = clock_();
    if (is_stuck && queue.in_flight > 0 && !queue.entries.empty()) stuck_job = &queue;
    is_stuck_ = is_stuck_ || is_stuck;
  }
  if (stuck_job)
    notice_stall(lock, *stuck_job, stuck_job->claimed_since,
                 "the program is in a call that waits for other work");
  if (is_stuck_) unlocked(lock, wake_relief);
  return long_blocked_ > 0 && !is_stuck_ ? kBesideBlockedNap : kStandbyNap;
}

std::optional<Duration> Scheduler::relieve() {
  Lock lock(mutex_);
  if (is_idle() || !is_stuck_) return std::nullopt;
  pump_all(lock, Effort::Background);
  return kStandbyNap;
}

void Scheduler::forget(CUcontext context) {
  Lock lock(mutex_);
  std::vector<Stream> streams;
  for (const auto& [key, queue] : queues_) {
    if (queue.stream.context == context) streams.push_back(queue.stream);
  }
  for (const Stream& stream : streams) {
    Queue* queue = unclaimed_queue(lock, stream);
    if (!queue) continue;
    const Claim claim(*this, *queue);
    std::deque<Entry> dropped = std::exchange(queue->entries, {});
    queue->unconfirmed = kNone;
    unlocked(lock, [&] { dropped.clear(); });
  }
  errors_.forget(context);
  stand_ins_.forget(context);
  lock.unlock();
  waiters_.forget(context);
}

std::uint64_t Scheduler::newest() {
  const std::lock_guard lock(mutex_);
  return last_number_;
}

bool Scheduler::has_ended(std::uint64_t newest) {
  const std::lock_guard lock(mutex_);
  return std::ranges::all_of(queues_, [&](const auto& entry) { return entry.second.oldest() > newest; });
}

}  // namespace longhaul::runtime
