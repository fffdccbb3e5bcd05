// The parts of Scheduler that keep waiters from blocking older work. scheduler.h gives the policy.
#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/demangle.h"
#include "base/log.h"
#include "runtime/kernels/original_kernel.h"
#include "runtime/ordering/scheduler_pump.h"

namespace longhaul::runtime {
namespace {

// A job whose slice is this late is reported as blocked, if there are waiters.
constexpr Duration kLongestStall = std::chrono::seconds(3);

}  // namespace

// Returns whether the queue is one of the context's, and has an entry that is older than `number`.
bool Scheduler::Queue::is_older(CUcontext context, Number number) const {
  return stream.context == context && !entries.empty() && entries.front().number < number;
}

// Returns whether an entry that is older than `number` needs younger waiters to be held.
bool Scheduler::Queue::holds_back_waiters(Number number) const {
  return has_first_launches && std::ranges::any_of(entries, [&](const Entry& entry) {
           return entry.number < number && entry.operation && entry.operation->holds_back_waiters();
         });
}

bool Scheduler::has_older_work(CUcontext context, Number number) const {
  return std::ranges::any_of(queues_,
                             [&](const auto& entry) { return entry.second.is_older(context, number); });
}

bool Scheduler::is_guarded(const Queue& queue, Number number) const {
  return number > queue.unguarded_through && has_older_work(queue.stream.context, number);
}

// Returns whether work that could stop the jobs older than `number` should go on waiting for them. Each job
// is waited for during kWaiterPatience, counted from when any work first did so. With `outlasts_patience`, a
// job that has started, and that cannot be spinning on that work, is waited for until it ends.
bool Scheduler::awaits_older_jobs(Lock& lock, CUcontext context, Number number, bool outlasts_patience) {
  const TimePoint now = clock_();
  std::vector<std::shared_ptr<OriginalKernel>> overdue;
  for (auto& [key, queue] : queues_) {
    if (!queue.is_older(context, number)) continue;
    Entry& first = queue.entries.front();
    auto kernel = first.operation ? first.operation->sliced_kernel() : nullptr;
    if (!kernel && queue.in_flight == 0) continue;
    // The program may resume a job of the library only after the very work that is waiting.
    if (queue.is_resting && queue.stream.of_library_jobs) continue;
    if (!first.awaited_since) first.awaited_since = now;
    if (now - *first.awaited_since < kWaiterPatience) return true;
    if (outlasts_patience && first.is_advancing) return true;
    if (kernel && outlasts_patience && first.has_suspended) overdue.push_back(std::move(kernel));
  }
  return !overdue.empty() && unlocked(lock, [&] {
    return std::ranges::any_of(std::exchange(overdue, {}),
                               [](const auto& kernel) { return !kernel->may_spin().value_or(true); });
  });
}

// Warns, once, that the queue's job has been unable to go on since `since`.
void Scheduler::notice_stall(Lock& lock, Queue& queue, TimePoint since, const char* cause) {
  if (waiters_.is_empty() || has_noticed_stall_) return;
  const TimePoint now = clock_();
  if (now - std::max(since, queue.stall_checked) < kLongestStall) return;
  queue.stall_checked = now;
  auto kernel = queue.entries.front().operation->sliced_kernel();
  const std::string name = kernel ? short_name(kernel->identity()->name) : "a job";
  const Stream stream = queue.stream;
  unlocked(lock, [&] {
    kernel.reset();
    // A job that is behind a waiter in its own stream waits natively too.
    if (waiters_.any_before(stream) || !waiters_.any_in(stream.context) || has_noticed_stall_.exchange(true))
      return;
    log_warning(
        "{} has been unable to run a slice for {}, probably because {}. If that work is waiting for it, "
        "the program cannot end. To fix: order that work after it with an event, or run with --slice off",
        name, format_duration(kLongestStall), cause);
  });
}

// Returns whether the entry, which is guarded, must stay out of the driver for now.
bool Scheduler::Pump::keeps_out(Entry& entry) {
  using Filling = Operation::Filling;
  Operation& operation = *entry.operation;
  CUcontext context = queue_.stream.context;
  const Stream stream = queue_.stream;
  Filling filling = Filling::LeavesRoom;
  const bool is_blocked = unlocked(lock_, [&] {
    if (scheduler_.waiters_.any_before(stream)) return true;
    if (entry.is_running) return false;
    filling = operation.filling();
    return operation.waits_on_host(queue_.device_stream);
  });
  if (is_blocked || entry.is_running || operation.work() == Work::Finite) return is_blocked;
  const auto wants_load = [&](const auto& other) {
    return other.second.stream.context == context && other.second.holds_back_waiters(entry.number);
  };
  return std::ranges::any_of(scheduler_.queues_, wants_load) ||
         (filling != Filling::LeavesRoom &&
          scheduler_.awaits_older_jobs(lock_, context, entry.number, filling == Filling::FillsAndMaySpin));
}

}  // namespace longhaul::runtime
