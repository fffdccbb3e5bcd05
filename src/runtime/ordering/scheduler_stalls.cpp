// The parts of Scheduler that free a stalled call. scheduler.h gives the policy.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

#include "base/demangle.h"
#include "runtime/kernels/original_kernel.h"
#include "runtime/ordering/scheduler_pump.h"

namespace longhaul::runtime {
namespace {

// A job whose slice is this late is taken to be blocked, so that it produces nothing for other work.
constexpr Duration kBlockedSlice = std::chrono::seconds(1);

}  // namespace

// Returns whether `operation` is not ready because of one of this queue's entries.
bool Scheduler::Queue::holds_up(const Operation& operation) const {
  return !operation.is_ready() && std::ranges::any_of(entries, [&](const Entry& entry) {
    return entry.operation && operation.waits_for(*entry.operation);
  });
}

// Returns whether some entry of `other` must wait for this queue.
bool Scheduler::Queue::holds_up(const Queue& other) const {
  return std::ranges::any_of(other.entries, [&](const Entry& entry) {
    return (oldest() < entry.number && are_ordered(stream, other.stream)) ||
           (entry.operation && holds_up(*entry.operation));
  });
}

// Returns the queues that are awaited, and all those that hold them up.
std::vector<Scheduler::Queue*> Scheduler::queues_of(const Awaited& awaited) {
  std::vector<Queue*> found;
  for (auto& [key, queue] : queues_) {
    if (awaited.includes(queue)) found.push_back(&queue);
  }
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (auto& [key, queue] : queues_) {
      if (queue.oldest() <= awaited.through && std::ranges::count(found, &queue) == 0 &&
          queue.holds_up(*found[next]))
        found.push_back(&queue);
    }
  }
  return found;
}

// If the awaited work is held up only by launches that yield, this marks all of it to run unsliced, and
// returns the symbol of one such kernel. Otherwise it returns the empty string.
std::string Scheduler::unslice(const Awaited& awaited) {
  const auto yields = [&](const Queue* queue) {
    return !queue->entries.empty() && queue->entries.front().number <= awaited.through &&
           queue->entries.front().yields;
  };
  const std::vector<Queue*> queues = queues_of(awaited);
  const auto culprit = std::ranges::find_if(queues, yields);
  if (culprit == queues.end()) return {};
  // A job that is not awaited counts too while it runs, since it may be what the spinning one waits for.
  for (auto& [key, queue] : queues_) {
    if (queue.in_flight == 0 || queue.oldest() > awaited.through || yields(&queue)) continue;
    const bool is_idle = queue.is_resting || (queue.due && clock_() > *queue.due + kBlockedSlice);
    if (!is_idle || std::ranges::count(queues, &queue) > 0) return {};
  }
  for (Queue* queue : queues) {
    queue->unsliced_through = std::max(queue->unsliced_through, awaited.through);
    queue->unguarded_through = std::max(queue->unguarded_through, awaited.through);
  }
  has_unsliced_ = true;
  return (*culprit)->entries.front().operation->sliced_kernel()->identity()->name;
}

// `awaited` is null if the thread cannot say what it waits for.
void Scheduler::review_stall(Lock& lock, const StallNotice& notice, const Awaited* awaited) {
  const std::string kernel = awaited ? unslice(*awaited) : std::string();
  unlocked(lock, [&] { kernel.empty() ? notice.warn() : notice.warn_of_unslicing(short_name(kernel)); });
}

// Notes how a job that has suspended is doing, and withdraws it if it is to run unsliced.
void Scheduler::Pump::review_job(Entry& entry, Job& job) {
  Operation& operation = *entry.operation;
  entry.is_advancing = job.spinning() == Spinning::No && scheduler_.clock_() < job.due() + kBlockedSlice;
  entry.yields = scheduler_.stalls_ > 0 && unlocked(lock_, [&] { return operation.yields_to_stall(); });
  if (entry.number > queue_.unsliced_through) return;
  entry.runs_unsliced = unlocked(lock_, [&] { return operation.can_run_unsliced(); });
  if (entry.runs_unsliced) job.withdraw();
}

// Returns whether the entry is a sliced launch that must be held, because behind a waiter its job could not
// be withdrawn. It also notes whether the launch yields, or is to run unsliced.
bool Scheduler::Pump::is_behind_waiter(Entry& entry) {
  Operation& operation = *entry.operation;
  entry.yields = false;
  if ((scheduler_.stalls_ == 0 && !scheduler_.has_unsliced_) || entry.is_dropped) return false;
  if (!unlocked(lock_, [&] { return operation.can_run_unsliced(); })) return false;
  entry.runs_unsliced = entry.number <= queue_.unsliced_through;
  const Stream stream = queue_.stream;
  if (entry.runs_unsliced || !unlocked(lock_, [&] { return scheduler_.waiters_.any_before(stream); }))
    return false;
  entry.yields = unlocked(lock_, [&] { return operation.yields_to_stall(); });
  return true;
}

}  // namespace longhaul::runtime
