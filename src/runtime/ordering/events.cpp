#include "runtime/ordering/events.h"

#include <stdexcept>
#include <utility>

#include "runtime/device/stall_notice.h"

namespace longhaul::runtime {
namespace {

class HeldRecord : public Operation {
 public:
  explicit HeldRecord(std::shared_ptr<EventRecord> record) : record_(std::move(record)) {}
  ~HeldRecord() override { record_->issued = true; }

  const std::shared_ptr<EventRecord>& record() const { return record_; }
  void on_queued() override { record_->queued = true; }
  CUresult issue(DeviceStream& device_stream) override { return issue_to(device_stream.handle()); }

  // The event is still recorded, or a wait for it would never end.
  void drop(CUstream stream, CUresult /*why*/) override {
    if (record_->issued) return;
    record_->dropped = true;
    issue_to(stream);
  }

 private:
  CUresult issue_to(CUstream stream) {
    const std::lock_guard lock(record_->mutex);
    const CUresult result = record_->api.cuEventRecord(record_->event, stream);
    record_->issued = true;
    return result;
  }

  std::shared_ptr<EventRecord> record_;
};

// A wait for an event is a waiter if the record may be behind one, or may come from another process.
Work work_of_wait(const Waiters& waiters, bool is_shared) {
  return is_shared || !waiters.is_empty() ? Work::Waiter : Work::Finite;
}

class HeldWait : public Operation {
 public:
  HeldWait(std::shared_ptr<EventRecord> record, const Waiters& waiters, bool is_shared)
      : record_(std::move(record)), waiters_(waiters), is_shared_(is_shared) {}

  Work work() const override { return has_ended_ ? Work::Finite : work_of_wait(waiters_, is_shared_); }
  bool waits_on_host(DeviceStream& /*device_stream*/) override {
    has_ended_ = work() == Work::Finite || record_->query() != CUDA_ERROR_NOT_READY;
    return !has_ended_;
  }
  bool is_ready() const override { return record_->issued; }
  bool waits_for(const Operation& earlier) const override {
    const auto* held = dynamic_cast<const HeldRecord*>(&earlier);
    return held && held->record() == record_;
  }
  bool follows_dropped_work() const override { return record_->dropped; }

  CUresult issue(DeviceStream& device_stream) override { return wait(device_stream.handle()); }
  // The wait is still issued, because work that the program adds later must come after the event.
  void drop(CUstream stream, CUresult /*why*/) override { wait(stream); }

 private:
  CUresult wait(CUstream stream) {
    const std::lock_guard lock(record_->mutex);
    return record_->event ? record_->api.cuStreamWaitEvent(stream, record_->event, 0) : CUDA_SUCCESS;
  }

  std::shared_ptr<EventRecord> record_;
  const Waiters& waiters_;
  bool is_shared_;
  bool has_ended_ = false;
};

}  // namespace

CUresult EventRecord::query() {
  const std::lock_guard lock(mutex);
  const driver::ContextScope scope(api, context);
  return event ? api.cuEventQuery(event) : CUDA_SUCCESS;
}

std::shared_ptr<EventRecord> Events::held_record(CUevent event) {
  std::shared_ptr<EventRecord> record;
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = latest_.find(event); found != latest_.end()) record = found->second.lock();
  }
  return record && !record->issued ? record : nullptr;
}

std::shared_ptr<EventRecord> Events::await_record(CUevent event) {
  auto held = held_record(event);
  if (held)
    scheduler_.wait_until_ready(HeldWait(held, scheduler_.waiters(), false), {.blocks = is_blocking(event)});
  return held;
}

void Events::publish_record(CUevent event, std::string_view call) {
  if (!held_record(event)) return;
  const StallNotice notice(call, kWhySharedEventsWait);
  await_record(event);
}

CUcontext Events::context_of_record(CUevent event) {
  const std::lock_guard lock(mutex_);
  const auto found = record_contexts_.find(event);
  return found != record_contexts_.end() ? found->second : nullptr;
}

CUresult Events::make_stream_wait(CUevent event, const Stream& stream) {
  if (!held_record(event)) {
    const Scheduler::DirectCall direct(scheduler_, stream, Scheduler::DirectCall::When::OnlyNow,
                                       work_of_wait(scheduler_.waiters(), is_shared(event)));
    if (direct) return api_.cuStreamWaitEvent(stream.handle, event, 0);
  }
  return scheduler_.submit(stream, wait(event, stream));
}

// Makes `newer`, which may be null, the event's latest record. Returns the record that it replaces, or null
// if no held call refers to that one.
std::shared_ptr<EventRecord> Events::replace(CUevent event, const std::shared_ptr<EventRecord>& newer) {
  const std::lock_guard lock(mutex_);
  if (const auto found = flags_.find(event); found != flags_.end()) found->second.is_captured = false;
  record_contexts_.erase(event);
  std::shared_ptr<EventRecord> older;
  if (const auto found = latest_.find(event); found != latest_.end()) {
    older = found->second.lock();
    latest_.erase(found);
  }
  if (newer) {
    newer->previous = older;
    latest_.emplace(event, newer);
    record_contexts_.emplace(event, newer->context);
  }
  return older;
}

// Moves the record to a new event of longhaul's, so that the program's event can be recorded again. If the
// driver already has the record, a temporary stream waits for the program's event and then records the new
// one.
void Events::hand_over(EventRecord& record) {
  const std::lock_guard lock(record.mutex);
  const driver::ContextScope scope(api_, record.context);
  CUevent programs = std::exchange(record.event, nullptr);
  if (record.issued && api_.cuEventQuery(programs) != CUDA_ERROR_NOT_READY) return;

  CUresult result = create_event(api_, record.owned);
  record.event = record.owned.get();
  if (record.owned && record.issued) {
    OwnedStream relay;
    result = create_nonblocking_stream(api_, relay);
    if (result == CUDA_SUCCESS) result = api_.cuStreamWaitEvent(relay.get(), programs, 0);
    if (result == CUDA_SUCCESS) result = api_.cuEventRecord(record.event, relay.get());
  }
  if (result == CUDA_SUCCESS || fault_in(api_, record.context) != CUDA_SUCCESS) return;
  throw std::runtime_error("cannot keep an event's earlier record: " + api_.describe(result));
}

std::unique_ptr<Operation> Events::record(CUevent event, const Stream& stream) {
  auto record = std::make_shared<EventRecord>(api_, event, stream.context, false);
  if (const auto older = replace(event, record)) hand_over(*older);
  return std::make_unique<HeldRecord>(std::move(record));
}

std::unique_ptr<Operation> Events::wait(CUevent event, const Stream& stream) {
  const bool is_shared = flags_of(event).is_shared;
  std::unique_lock lock(mutex_);
  bool may_change_unseen = is_shared;
  std::shared_ptr<EventRecord> record = may_change_unseen ? nullptr : latest_[event].lock();
  // Another thread's record that is not queued yet is skipped. This wait could be queued ahead of it, and
  // then each would wait for the other.
  for (; record && !record->queued && record->maker != std::this_thread::get_id();
       record = record->previous.lock())
    may_change_unseen = true;
  if (record) return std::make_unique<HeldWait>(std::move(record), scheduler_.waiters(), is_shared);
  record = std::make_shared<EventRecord>(api_, event, stream.context, true);
  if (!may_change_unseen) latest_[event] = record;
  lock.unlock();
  if (may_change_unseen) hand_over(*record);
  return std::make_unique<HeldWait>(std::move(record), scheduler_.waiters(), is_shared);
}

void Events::before_record(CUevent event, bool captured) {
  if (const auto older = replace(event, nullptr)) hand_over(*older);
  if (!captured) return;
  const std::lock_guard lock(mutex_);
  flags_[event].is_captured = true;
}

CUresult Events::destroy(CUevent event) {
  {
    const std::lock_guard lock(mutex_);
    flags_.erase(event);
  }
  const auto record = replace(event, nullptr);
  if (!record) return api_.cuEventDestroy_v2(event);
  const std::lock_guard lock(record->mutex);
  record->owned = OwnedEvent(api_, event);
  return CUDA_SUCCESS;
}

Events::Flags Events::flags_of(CUevent event) {
  const std::lock_guard lock(mutex_);
  const auto found = flags_.find(event);
  return found != flags_.end() ? found->second : Flags();
}

void Events::set_blocking(CUevent event) {
  const std::lock_guard lock(mutex_);
  flags_[event].is_blocking = true;
}

void Events::share(CUevent event) {
  const std::lock_guard lock(mutex_);
  flags_[event].is_shared = true;
}

}  // namespace longhaul::runtime
