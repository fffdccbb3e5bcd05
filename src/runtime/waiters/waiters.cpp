#include "runtime/waiters/waiters.h"

#include <algorithm>

namespace longhaul::runtime {
namespace {

// Beyond this many marks, a new one first drops those whose waiters have ended.
constexpr std::size_t kManyMarks = 64;
// No thread has this number, so a stream that is given it differs from a new one with the same handle.
constexpr std::uint64_t kDestroyed = ~std::uint64_t{0};

}  // namespace

// A failed query counts as an end, since nothing runs after a fault.
bool Waiters::has_ended(const Mark& mark) const {
  if (mark.issuing > 0) return false;
  const driver::ContextScope scope(api_, mark.stream.context);
  return (mark.end ? api_.cuEventQuery(mark.end.get()) : api_.cuStreamQuery(mark.destination)) !=
         CUDA_ERROR_NOT_READY;
}

// Drops the marks that matter and whose waiters have ended, and returns whether any that matters is left.
template <class Predicate>
bool Waiters::any_unfinished(const Predicate& matters) {
  marks_.remove_if([&](const Mark& mark) { return matters(mark) && has_ended(mark); });
  count_ = marks_.size();
  return std::ranges::any_of(marks_, matters);
}

// If the event cannot be made, the mark is given the legacy stream, which can always be queried.
void Waiters::record_end(Mark& mark) const {
  const driver::ContextScope scope(api_, mark.stream.context);
  if (mark.end || create_event(api_, mark.end) == CUDA_SUCCESS) {
    api_.cuEventRecord(mark.end.get(), mark.destination);
  } else {
    mark.destination = CU_STREAM_LEGACY;
  }
}

// A waiter that is about to be issued must not make the query of another stream's mark fail.
void Waiters::keep_apart_from(const Stream& stream, CUstream destination) {
  const auto is_open_in = [&](const Mark& mark, CUstream in) {
    return mark.stream.context == stream.context && mark.destination == in && !mark.end && mark.issuing == 0;
  };
  // A stand-in stream gets a new user only when its work has ended.
  if (destination != stream.handle) {
    marks_.remove_if([&](const Mark& mark) {
      return is_open_in(mark, destination) &&
             (mark.stream.handle != stream.handle || mark.stream.thread != stream.thread);
    });
  }
  // A query of the legacy stream covers every blocking stream.
  if (!stream.blocking || destination == CU_STREAM_LEGACY) return;
  const auto is_legacy = [&](const Mark& mark) { return is_open_in(mark, CU_STREAM_LEGACY); };
  if (!any_unfinished(is_legacy)) return;
  for (Mark& mark : marks_) {
    if (is_legacy(mark)) record_end(mark);
  }
}

Waiters::Issuing::Issuing(Waiters& waiters, const Stream& stream, CUstream destination) : waiters_(waiters) {
  std::unique_lock lock(waiters.mutex_);
  waiters.loaded_.wait(lock, [&] { return std::ranges::count(waiters.loading_, stream.context) == 0; });
  waiters.keep_apart_from(stream, destination);
  const auto known = std::ranges::find_if(waiters.marks_, [&](const Mark& mark) {
    return mark.destination == destination && mark.stream.context == stream.context &&
           mark.stream.handle == stream.handle && mark.stream.thread == stream.thread &&
           (!mark.end || destination == CU_STREAM_PER_THREAD || destination == CU_STREAM_LEGACY);
  });
  const bool is_new = known == waiters.marks_.end();
  if (is_new && waiters.marks_.size() >= kManyMarks)
    waiters.any_unfinished([](const Mark& /*unused*/) { return true; });
  mark_ = is_new ? &waiters.marks_.emplace_back(Mark{stream, destination}) : &*known;
  if (destination == CU_STREAM_LEGACY) mark_->end.reset();
  ++mark_->issuing;
  mark_->is_given_up = false;
  waiters.count_ = waiters.marks_.size();
}

Waiters::Issuing::~Issuing() {
  // Other threads cannot name a per-thread stream. The lock is not held, because the driver may block while
  // the stream's queue is full. No other thread touches the event of a mark that is being issued to.
  if (mark_->destination == CU_STREAM_PER_THREAD) waiters_.record_end(*mark_);
  const std::lock_guard lock(waiters_.mutex_);
  --mark_->issuing;
}

Waiters::Loading::Loading(Waiters& waiters, CUcontext context) : waiters_(waiters), context_(context) {
  const std::lock_guard lock(waiters.mutex_);
  granted_ = !waiters.any_unfinished([&](const Mark& mark) { return mark.stream.context == context; });
  if (granted_) waiters.loading_.push_back(context);
}

Waiters::Loading::~Loading() {
  if (!granted_) return;
  const std::lock_guard lock(waiters_.mutex_);
  waiters_.loading_.erase(std::ranges::find(waiters_.loading_, context_));
  waiters_.loaded_.notify_all();
}

bool Waiters::any_in(CUcontext context) {
  if (is_empty()) return false;
  const std::lock_guard lock(mutex_);
  return any_unfinished([&](const Mark& mark) { return mark.stream.context == context; });
}

bool Waiters::any_before(const Stream& stream) {
  if (is_empty()) return false;
  const std::lock_guard lock(mutex_);
  return any_unfinished([&](const Mark& mark) { return are_ordered(mark.stream, stream); });
}

void Waiters::give_up_on(CUcontext context) {
  const std::lock_guard lock(mutex_);
  for (Mark& mark : marks_) mark.is_given_up = mark.is_given_up || mark.stream.context == context;
}

bool Waiters::any_given_up_in(CUcontext context) {
  const std::lock_guard lock(mutex_);
  return any_unfinished([&](const Mark& mark) { return mark.stream.context == context && mark.is_given_up; });
}

void Waiters::have_ended_before(const Stream& stream, CUstream destination) {
  if (is_empty()) return;
  const std::lock_guard lock(mutex_);
  marks_.remove_if([&](const Mark& mark) {
    return mark.issuing == 0 &&
           (are_ordered(mark.stream, stream) ||
            (mark.stream.context == stream.context && mark.destination == destination && !mark.end));
  });
  count_ = marks_.size();
}

void Waiters::before_capture(const Stream& stream) {
  if (is_empty()) return;
  const std::lock_guard lock(mutex_);
  // A query of the legacy stream would invalidate the capture of a blocking stream too.
  const auto is_affected = [&](const Mark& mark) {
    return mark.issuing == 0 && !mark.end && mark.stream.context == stream.context &&
           (mark.destination == stream.handle || (stream.blocking && mark.destination == CU_STREAM_LEGACY));
  };
  any_unfinished(is_affected);
  for (Mark& mark : marks_) {
    if (is_affected(mark)) record_end(mark);
  }
}

void Waiters::before_destroying(const Stream& stream) {
  before_capture({.context = stream.context, .handle = stream.handle, .blocking = false});
  const std::lock_guard lock(mutex_);
  for (Mark& mark : marks_) {
    if (mark.stream.context == stream.context && mark.stream.handle == stream.handle)
      mark.stream.thread = kDestroyed;
  }
}

void Waiters::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  const auto is_gone = [&](const Mark& mark) { return mark.stream.context == context && mark.issuing == 0; };
  for (Mark& mark : marks_) {
    if (is_gone(mark)) mark.end.disown();
  }
  marks_.remove_if(is_gone);
  count_ = marks_.size();
}

}  // namespace longhaul::runtime
