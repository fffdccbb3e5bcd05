#include "runtime/ordering/events.h"

#include <stdexcept>
#include <utility>

namespace longhaul::runtime {
namespace {

class RecordEvent : public Operation {
 public:
  explicit RecordEvent(std::shared_ptr<Mark> mark) : mark_(std::move(mark)) {}
  ~RecordEvent() override { mark_->issued = true; }

  void on_queued() override { mark_->queued = true; }
  CUresult issue(Track& track) override { return record(track.stream()); }

  // The event still completes, or the program would wait for ever.
  void drop(CUstream stream, CUresult /*why*/) override {
    if (mark_->issued) return;
    mark_->dropped = true;
    record(stream);
  }

 private:
  CUresult record(CUstream stream) {
    const std::lock_guard lock(mark_->mutex);
    const CUresult result = mark_->api.cuEventRecord(mark_->event, stream);
    mark_->issued = true;
    return result;
  }

  std::shared_ptr<Mark> mark_;
};

class WaitForEvent : public Operation {
 public:
  explicit WaitForEvent(std::shared_ptr<Mark> mark) : mark_(std::move(mark)) {}

  bool is_ready() const override { return mark_->issued; }
  bool follows_dropped_work() const override { return mark_->dropped; }

  CUresult issue(Track& track) override { return wait(track.stream()); }
  // Work that is added later must still come after the event.
  void drop(CUstream stream, CUresult /*why*/) override { wait(stream); }

 private:
  CUresult wait(CUstream stream) {
    const std::lock_guard lock(mark_->mutex);
    return mark_->event ? mark_->api.cuStreamWaitEvent(stream, mark_->event, 0) : CUDA_SUCCESS;
  }

  std::shared_ptr<Mark> mark_;
};

}  // namespace

Mark::~Mark() {
  if (owned) api.cuEventDestroy_v2(event);
}

CUresult Mark::query() {
  const std::lock_guard lock(mutex);
  const driver::ContextScope scope(api, context);
  return event ? api.cuEventQuery(event) : CUDA_SUCCESS;
}

std::shared_ptr<Mark> Events::held_record(CUevent event) {
  std::shared_ptr<Mark> mark;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = latest_.find(event); found != latest_.end()) mark = found->second.lock();
  }
  return mark && !mark->issued ? mark : nullptr;
}

// Returns the mark that was the event's latest, if anything still needs it.
std::shared_ptr<Mark> Events::replace(CUevent event, const std::shared_ptr<Mark>& newer) {
  const std::lock_guard lock(mutex_);
  captured_.erase(event);
  std::shared_ptr<Mark> older;
  if (const auto found = latest_.find(event); found != latest_.end()) {
    older = found->second.lock();
    latest_.erase(found);
  }
  if (newer) {
    newer->previous = older;
    latest_.emplace(event, newer);
  }
  return older;
}

void Events::hand_over(Mark& mark) {
  const std::lock_guard lock(mark.mutex);
  const driver::ContextScope scope(api_, mark.context);
  CUevent programs = std::exchange(mark.event, nullptr);
  if (mark.issued && api_.cuEventQuery(programs) != CUDA_ERROR_NOT_READY) return;

  CUresult result = api_.cuEventCreate(&mark.event, CU_EVENT_DISABLE_TIMING);
  mark.owned = result == CUDA_SUCCESS;
  CUstream relay = nullptr;
  if (mark.owned && mark.issued) result = api_.cuStreamCreate(&relay, CU_STREAM_NON_BLOCKING);
  if (relay) {
    result = api_.cuStreamWaitEvent(relay, programs, 0);
    if (result == CUDA_SUCCESS) result = api_.cuEventRecord(mark.event, relay);
    api_.cuStreamDestroy_v2(relay);
  }
  if (result == CUDA_SUCCESS || fault_in(api_, mark.context) != CUDA_SUCCESS) return;
  throw std::runtime_error("cannot keep an event's earlier record: " + api_.describe(result));
}

std::unique_ptr<Operation> Events::record(CUevent event, const Stream& stream) {
  auto mark = std::make_shared<Mark>(api_, event, stream.context, false);
  if (const auto older = replace(event, mark)) hand_over(*older);
  return std::make_unique<RecordEvent>(std::move(mark));
}

std::unique_ptr<Operation> Events::wait(CUevent event, const Stream& stream) {
  std::unique_lock lock(mutex_);
  bool may_change_unseen = shared_.contains(event);
  std::shared_ptr<Mark> mark = may_change_unseen ? nullptr : latest_[event].lock();
  // A wait that was queued before its record could keep that record waiting.
  for (; mark && !mark->queued && mark->maker != std::this_thread::get_id(); mark = mark->previous.lock())
    may_change_unseen = true;
  if (mark) return std::make_unique<WaitForEvent>(std::move(mark));
  mark = std::make_shared<Mark>(api_, event, stream.context, true);
  if (!may_change_unseen) latest_[event] = mark;
  lock.unlock();
  if (may_change_unseen) hand_over(*mark);
  return std::make_unique<WaitForEvent>(std::move(mark));
}

void Events::before_record(CUevent event, bool captured) {
  if (const auto older = replace(event, nullptr)) hand_over(*older);
  if (!captured) return;
  const std::lock_guard lock(mutex_);
  captured_.insert(event);
}

CUresult Events::destroy(CUevent event) {
  {
    const std::lock_guard lock(mutex_);
    shared_.erase(event);
  }
  const auto mark = replace(event, nullptr);
  if (!mark) return api_.cuEventDestroy_v2(event);
  const std::lock_guard lock(mark->mutex);
  mark->owned = true;
  return CUDA_SUCCESS;
}

bool Events::is_captured(CUevent event) {
  const std::lock_guard lock(mutex_);
  return captured_.contains(event);
}

void Events::share(CUevent event) {
  const std::lock_guard lock(mutex_);
  shared_.insert(event);
}

bool Events::is_shared(CUevent event) {
  const std::lock_guard lock(mutex_);
  return shared_.contains(event);
}

}  // namespace longhaul::runtime
