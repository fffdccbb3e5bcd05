#include "runtime/ordering/scheduler.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "platform/interrupt_deferral.h"
#include "runtime/ordering/scheduler_pump.h"

namespace longhaul::runtime {
namespace {

using namespace std::chrono_literals;

// Far more than the driver's own queue, which blocks the caller too when it is full.
constexpr std::size_t kLongestQueue = 1 << 14;
constexpr Duration kStandbyNap = 2ms;
constexpr Duration kDoze = 1ms;
constexpr Duration kBrieflyAway = 100us;
// For a waiter, while every job is paused.
constexpr Duration kRestingNap = 200us;

}  // namespace

template <class Predicate>
void Scheduler::drive_until(Lock& lock, const Predicate& done) {
  if (done()) return;
  ++waiters_;
  const std::unique_ptr<int, void (*)(int*)> leave(&waiters_, [](int* waiters) { --*waiters; });
  platform::InterruptDeferral deferral;
  while (true) {
    const bool moved = pump_all(lock, Effort::Waiting);
    if (done()) {
      if (moved) pump_all(lock, Effort::Waiting);  // One queue may have freed another.
      if (done() && !deferral.holds_one()) return;
    }
    if (moved && !deferral.holds_one()) continue;
    const auto rests = [](const auto& entry) {
      return entry.second.in_flight > 0 && entry.second.is_resting;
    };
    const auto runs = [](const auto& entry) {
      return entry.second.in_flight > 0 && !entry.second.is_resting;
    };
    const bool may_sleep = std::ranges::any_of(queues_, rests) && std::ranges::none_of(queues_, runs);
    unlocked(lock, [&] {
      deferral.suspend();
      may_sleep ? std::this_thread::sleep_for(kRestingNap) : std::this_thread::yield();
      deferral.resume();
    });
  }
}

template <class Predicate>
void Scheduler::wait_for_submitted(const Predicate& matters) {
  if (is_idle()) return;
  Lock lock(mutex_);
  const Number newest = last_number_;
  drive_until(lock, [&] {
    return std::ranges::none_of(queues_, [&](const auto& entry) {
      const Stream& stream = entry.second.stream;
      return entry.second.oldest() <= newest && !stream.of_library_jobs && matters(stream);
    });
  });
}

Scheduler::Turn::Turn(Scheduler& scheduler, const Stream& stream, When when)
    : scheduler_(scheduler), stream_(stream) {
  Lock lock(scheduler.mutex_);
  granted_ = std::ranges::none_of(scheduler.queues_, [&](const auto& entry) {
    return entry.second.oldest() != kNone && are_ordered(entry.second.stream, stream);
  });
  if (!granted_ && when == When::AfterWaiting) {
    granted_ = true;
    // A queue cannot be opened only in a context that has faulted, where order no longer matters.
    queue_ = scheduler.open_queue(lock, stream).value_or(nullptr);
  }
  if (!queue_) {
    if (granted_) scheduler.direct_calls_.push_back(&stream_);
    return;
  }
  const Number number = ++scheduler.last_number_;
  queue_->entries.push_back({number});
  scheduler.drive_until(
      lock, [&] { return queue_->oldest() == number && scheduler.is_first_in_line(*queue_, number); });
}

Scheduler::Turn::~Turn() {
  if (!granted_) return;
  Lock lock(scheduler_.mutex_);
  if (!queue_) {
    std::erase(scheduler_.direct_calls_, &stream_);
  } else {
    while (queue_->claimed) unlocked(lock, std::this_thread::yield);
    const Claim claim(scheduler_, *queue_);

    if (queue_->track.is_diverted() && queue_->entries.size() > 1) {
      unlocked(lock, [&] {
        const driver::ContextScope scope(scheduler_.api_, stream_.context);
        queue_->track.divert();
      });
      queue_->unconfirmed = queue_->unfenced = queue_->entries.front().number;
    }
    queue_->entries.pop_front();
  }
  if (!queue_ || scheduler_.queues_.empty()) return;
  lock.unlock();
  scheduler_.listener_.on_work(true);
}

Scheduler::Queue* Scheduler::find_queue(const Stream& stream) {
  for (auto& [number, queue] : queues_) {
    if (queue.stream.context == stream.context && queue.stream.handle == stream.handle &&
        queue.stream.thread == stream.thread) {
      return &queue;
    }
  }
  return nullptr;
}

// The stream's queue once nobody has claimed it, or null if it has none.
Scheduler::Queue* Scheduler::claim_queue(Lock& lock, const Stream& stream) {
  Queue* queue = nullptr;
  while ((queue = find_queue(stream)) && queue->claimed) unlocked(lock, std::this_thread::yield);
  return queue;
}

// The caller must add an entry before it unlocks.
tl::expected<Scheduler::Queue*, CUresult> Scheduler::open_queue(Lock& lock, const Stream& stream) {
  if (Queue* known = find_queue(stream)) return known;
  // The driver no longer orders the legacy stream's work with this stream's, if that goes to a proxy.
  const Queue* legacy = find_queue({.context = stream.context});
  Queue& queue = queues_.try_emplace(++last_number_, api_, proxies_, stream).first->second;
  queue_count_ = queues_.size();
  queue.diverts = stream.handle == CU_STREAM_PER_THREAD || (stream.blocking && legacy && legacy->diverts);
  if (!queue.diverts) return &queue;

  queue.claimed = true;
  const CUresult result = unlocked(lock, [&] {
    const driver::ContextScope scope(api_, stream.context);
    return queue.track.divert();
  });
  queue.claimed = false;
  if (result == CUDA_SUCCESS) return &queue;
  const Claim remove_if_empty(*this, queue);
  return tl::unexpected(result);
}

bool Scheduler::is_first_in_line(const Queue& queue, Number number) const {
  const auto is_ahead = [&](const auto& other) {
    return &other.second != &queue && other.second.oldest() < number &&
           are_ordered(other.second.stream, queue.stream);
  };
  return std::ranges::none_of(queues_, is_ahead) &&
         std::ranges::none_of(direct_calls_,
                              [&](const Stream* call) { return are_ordered(*call, queue.stream); });
}

CUresult Scheduler::submit(const Stream& stream, std::span<std::unique_ptr<Operation>> operations) {
  Lock lock(mutex_);
  drive_until(lock, [&] {
    const Queue* known = find_queue(stream);
    return !known || known->entries.size() < kLongestQueue;
  });
  const auto opened = open_queue(lock, stream);
  if (!opened) return opened.error();
  Queue& queue = **opened;
  const Number first = last_number_ + 1;
  for (auto& operation : operations) {
    operation->on_queued();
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
  Queue* queue = claim_queue(lock, stream);
  if (!queue) return unlocked(lock, [&] { return call(stream.handle); });
  const Claim claim(*this, *queue);
  return unlocked(lock, [&] { return call(queue->track.stream()); });
}

CUresult Scheduler::destroy_stream(const Stream& stream) {
  const auto destroy = [&api = api_, handle = stream.handle](CUstream /*unused*/,
                                                             CUresult /*why*/ = CUDA_SUCCESS) {
    return api.cuStreamDestroy_v2(handle);
  };
  Lock lock(mutex_);
  Queue* queue = claim_queue(lock, stream);
  if (!queue) return unlocked(lock, [&] { return destroy(nullptr); });
  queue->entries.push_back({++last_number_, std::make_unique<Call>(destroy, destroy), false, true});
  return CUDA_SUCCESS;
}

CUresult Scheduler::vacate(const Stream& stream) {
  if (is_idle()) return CUDA_SUCCESS;
  Lock lock(mutex_);
  // Work in the legacy stream would break into the capture too. It goes last, so that its proxy starts behind
  // all that the others have issued.
  std::vector<Stream> streams = {stream};
  if (Queue* legacy = stream.blocking ? find_queue({.context = stream.context}) : nullptr) {
    legacy->diverts = true;
    for (const auto& [number, queue] : queues_) {
      if (&queue != legacy && are_ordered(queue.stream, legacy->stream)) streams.push_back(queue.stream);
    }
    streams.push_back(legacy->stream);
  }
  for (const Stream& each : streams) {
    Queue* queue = claim_queue(lock, each);
    if (!queue || queue->track.is_diverted()) continue;
    queue->diverts = true;
    const Claim claim(*this, *queue);
    const CUresult result = unlocked(lock, [&] {
      const driver::ContextScope scope(api_, each.context);
      return queue->track.divert();
    });
    if (result != CUDA_SUCCESS) return result;
  }
  return CUDA_SUCCESS;
}

bool Scheduler::pump_all(Lock& lock, Effort effort) {
  bool moved = false;
  for (auto next = queues_.begin(); next != queues_.end();) {
    const Number key = next->first;
    Queue& queue = next->second;
    // Two threads in the driver at once are slower than one.
    if (effort == Effort::Background && std::exchange(queue.is_attended, false)) {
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

void Scheduler::wait_for(CUcontext context) {
  wait_for_submitted([&](const Stream& other) { return other.context == context; });
}

void Scheduler::wait_for_all() {
  wait_for_submitted([](const Stream& /*unused*/) { return true; });
}

void Scheduler::wait_until(const std::atomic<bool>& flag) {
  Lock lock(mutex_);
  drive_until(lock, [&] { return flag.load(); });
}

void Scheduler::wait_until(const std::function<bool()>& done) {
  Lock lock(mutex_);
  drive_until(lock, done);
}

void Scheduler::hurry() {
  if (is_idle()) return;
  Lock lock(mutex_);
  if (pump_all(lock, Effort::Waiting)) pump_all(lock, Effort::Waiting);
}

bool Scheduler::has_work_before(const Stream& stream) {
  hurry();
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(queues_, [&](const auto& entry) {
    return entry.second.oldest() != kNone && are_ordered(entry.second.stream, stream);
  });
}

// What waits on the legacy stream is in turn waited on by every blocking stream.
void Scheduler::doom_after(Queue& queue, Number number) {
  for (auto& [key, other] : queues_) {
    if (!are_ordered(other.stream, queue.stream)) continue;
    Number first = kNone;
    for (Entry& entry : other.entries) {
      if (entry.number > number && !std::exchange(entry.doomed, true)) first = std::min(first, entry.number);
    }
    if (first != kNone && &other != &queue && other.stream.handle == CU_STREAM_LEGACY)
      doom_after(other, first);
  }
}

Scheduler::Errors& Scheduler::errors_of(CUcontext context) {
  has_errors_ = true;
  return errors_[context];
}

CUresult Scheduler::error_of(CUcontext context) {
  if (!has_errors_) return CUDA_SUCCESS;
  const std::lock_guard lock(mutex_);
  return errors_of(context).lasting;
}

CUresult Scheduler::take_error(CUcontext context) {
  if (!has_errors_) return CUDA_SUCCESS;
  const std::lock_guard lock(mutex_);
  Errors& errors = errors_of(context);
  return errors.lasting != CUDA_SUCCESS ? errors.lasting : std::exchange(errors.once, CUDA_SUCCESS);
}

std::optional<Duration> Scheduler::tend() {
  if (is_idle()) return std::nullopt;
  Lock lock(mutex_);
  if (waiters_ > 0) {
    if (is_stuck_) pump_all(lock, Effort::JobsOnly);
    return kDoze;
  }
  if (pump_all(lock, Effort::Background) && queues_.size() > 1) return 0ns;  // One may have freed another.
  Duration nap = kDoze;
  for (const auto& [key, queue] : queues_) nap = std::min(nap, queue.nap);
  return nap;
}

std::optional<Duration> Scheduler::stand_by() {
  if (is_idle()) return std::nullopt;
  Lock lock(mutex_);
  is_stuck_ = false;
  for (auto& [key, queue] : queues_) is_stuck_ = std::exchange(queue.was_claimed, queue.claimed) || is_stuck_;
  if (is_stuck_) pump_all(lock, Effort::Background);
  return kStandbyNap;
}

void Scheduler::forget(CUcontext context) {
  Lock lock(mutex_);
  std::vector<Stream> streams;
  for (const auto& [key, queue] : queues_) {
    if (queue.stream.context == context) streams.push_back(queue.stream);
  }
  for (const Stream& stream : streams) {
    Queue* queue = claim_queue(lock, stream);
    if (!queue) continue;
    const Claim claim(*this, *queue);
    std::deque<Entry> dropped = std::exchange(queue->entries, {});
    queue->unconfirmed = kNone;
    unlocked(lock, [&] { dropped.clear(); });
  }
  errors_.erase(context);
  proxies_.forget(context);
}

}  // namespace longhaul::runtime
