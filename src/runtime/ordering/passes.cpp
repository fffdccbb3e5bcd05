#include "runtime/ordering/passes.h"

#include <algorithm>
#include <utility>

#include "runtime/ordering/scheduler.h"

namespace longhaul::runtime {
namespace {

thread_local Passes::InCallback* callback = nullptr;
thread_local CUstream stream_in_turn = nullptr;

}  // namespace

Passes::InCallback::InCallback(Pass pass) : pass_(std::move(pass)), earlier_(std::exchange(callback, this)) {}

Passes::InCallback::~InCallback() { callback = earlier_; }

Pass Passes::InCallback::pass() { return callback ? callback->pass_ : Pass(); }

Passes::InTurn::InTurn(const Stream& stream) { stream_in_turn = stream.handle; }

Passes::InTurn::~InTurn() { stream_in_turn = nullptr; }

JobNumber Passes::number_job() {
  const JobNumber job = ++newest_;
  if (callback && callback->pass_.covers_later) callback->pass_.own.insert(job);
  return job;
}

void Passes::set_paused(JobNumber job, bool is_paused) {
  const std::lock_guard lock(mutex_);
  if (is_paused) {
    paused_.insert(job);
  } else {
    paused_.erase(job);
  }
}

Pass Passes::of_caller() const {
  if (newest_ == 0) return {};
  Pass pass = InCallback::pass();
  const std::lock_guard lock(mutex_);
  pass.paused = paused_;
  if (!pass.is_empty()) pass.except = stream_in_turn;
  return pass;
}

// Returns whether the queue's first entry is the place of a job that `pass` covers, or cannot be issued until
// such a job is over. Each step of the recursion goes to a queue whose first entry is older.
bool Scheduler::is_passed(const Queue& queue, const Pass& pass) const {
  if (pass.is_empty() || queue.entries.empty() || queue.in_flight > 0 || queue.unconfirmed != kNone)
    return false;
  const Entry& first = queue.entries.front();
  const JobNumber job = first.job();
  if (pass.covers(job, queue.stream) || (job != 0 && follows_covered_job(job, queue.stream, pass)))
    return true;
  return std::ranges::any_of(queues_, [&](const auto& entry) {
    const Queue& other = entry.second;
    if (other.oldest() >= first.number) return false;
    const bool is_ahead = (are_ordered(other.stream, queue.stream) && !is_passed(other, queue.pass)) ||
                          (first.operation && other.holds_up(*first.operation));
    return is_ahead && is_passed(other, pass);
  });
}

// Returns whether the job, or its place, is queued behind another job of `stream` that `pass` covers.
bool Scheduler::follows_covered_job(JobNumber job, const Stream& stream, const Pass& pass) const {
  return std::ranges::any_of(queues_, [&](const auto& entry) {
    const std::deque<Entry>& entries = entry.second.entries;
    const auto own = std::ranges::find(entries, job, &Entry::job);
    return own != entries.end() && std::any_of(entries.begin(), own, [&](const Entry& earlier) {
             return pass.covers(earlier.job(), stream);
           });
  });
}

bool Scheduler::is_behind_paused_job(JobNumber job) {
  const Pass pass = {.paused = passes_.of_caller().paused};
  if (pass.is_empty()) return false;
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(queues_, [&](const auto& entry) {
    const Queue& queue = entry.second;
    return std::ranges::find(queue.entries, job, &Entry::job) != queue.entries.end() &&
           (follows_covered_job(job, queue.stream, pass) || is_passed(queue, pass));
  });
}

}  // namespace longhaul::runtime
