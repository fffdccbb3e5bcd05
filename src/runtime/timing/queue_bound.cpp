#include "runtime/timing/queue_bound.h"

#include "runtime/device/batching.h"

namespace longhaul::runtime {
namespace {

constexpr std::size_t kMostWindows = 2;
// Nothing tells this class when a stream is destroyed, so beyond this many backlogs it drops the empty ones.
constexpr std::size_t kManyBacklogs = 256;

}  // namespace

std::unique_ptr<QueueBound> QueueBound::if_needed(const driver::Driver& api,
                                                  const run_folder::Settings& settings, Clock clock) {
  return may_batch_launches(settings) ? std::make_unique<QueueBound>(api, settings, clock) : nullptr;
}

QueueBound::Backlog& QueueBound::backlog_of(const Stream& stream) {
  const std::tuple key(stream.context, stream.handle, stream.thread);
  if (const auto known = backlogs_.find(key); known != backlogs_.end()) return known->second;
  if (backlogs_.size() >= kManyBacklogs) {
    for (auto& [other, backlog] : backlogs_) drop_ended(std::get<CUcontext>(other), backlog);
    std::erase_if(backlogs_, [](const auto& entry) { return entry.second.closed.empty(); });
  }
  return backlogs_[key] = {.batches = batches_launches(api_, settings_)};
}

// Drops the windows whose launches have ended. A failed query counts as an end, since nothing runs after a
// fault.
void QueueBound::drop_ended(CUcontext context, Backlog& backlog) {
  while (!backlog.closed.empty() && api_.cuEventQuery(backlog.closed.front().get()) != CUDA_ERROR_NOT_READY) {
    events_.give_back(context, CU_EVENT_DISABLE_TIMING, {backlog.closed.data(), 1});
    backlog.closed.erase(backlog.closed.begin());
    backlog.full_since.reset();
  }
}

bool QueueBound::has_room(const Stream& stream) {
  const driver::ContextScope scope(api_, stream.context);
  const std::lock_guard lock(mutex_);
  Backlog& backlog = backlog_of(stream);
  if (backlog.closed.size() == kMostWindows) drop_ended(stream.context, backlog);
  if (backlog.closed.size() < kMostWindows) return true;
  if (!backlog.full_since) backlog.full_since = clock_();
  return clock_() - *backlog.full_since >= kPatience;
}

// Returns the event to record at the end of the open window, or null if none can be had.
CUevent QueueBound::close_window(CUcontext context, Backlog& backlog) {
  backlog.filled = 0;
  // The stream has two closed windows only if kPatience has run out. The newer one is then extended.
  if (backlog.closed.size() == kMostWindows) return backlog.closed.back().get();
  OwnedEvent end;
  if (events_.take(context, CU_EVENT_DISABLE_TIMING, {&end, 1}) != CUDA_SUCCESS) return nullptr;
  return backlog.closed.emplace_back(std::move(end)).get();
}

void QueueBound::after_launch(const Stream& stream, bool is_brief) {
  // The scope also keeps the query from invalidating the capture of another stream.
  const driver::ContextScope scope(api_, stream.context);
  std::unique_lock lock(mutex_);
  Backlog& backlog = backlog_of(stream);
  if (!backlog.batches) return;
  backlog.filled += is_brief ? 1 : kWindow / 2;
  CUevent end = backlog.filled >= kWindow ? close_window(stream.context, backlog) : nullptr;
  lock.unlock();  // The driver may block while the stream's queue is full.
  if (end) api_.cuEventRecord(end, stream.handle);
  api_.cuStreamQuery(stream.handle);
}

void QueueBound::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  for (auto& [key, backlog] : backlogs_) {
    if (std::get<CUcontext>(key) == context)
      events_.give_back(context, CU_EVENT_DISABLE_TIMING, backlog.closed);
  }
  std::erase_if(backlogs_, [&](const auto& entry) { return std::get<CUcontext>(entry.first) == context; });
  events_.forget(context);
}

}  // namespace longhaul::runtime
