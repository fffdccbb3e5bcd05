// The program's events, while records or waits that involve them are held back.
//
// A wait is for the record that was the event's latest when the wait was called. Since held calls reach the
// driver in another order, an event that is recorded again hands its earlier record over to an event of ours.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_map>

#include "runtime/device/owned.h"
#include "runtime/ordering/scheduler.h"

namespace longhaul::runtime {

// One record of an event.
struct EventRecord {
  EventRecord(const driver::Driver& driver, CUevent recorded, CUcontext in, bool is_issued)
      : api(driver), context(in), issued(is_issued), event(recorded) {}

  // Does as cuEventQuery. The record must have been issued.
  CUresult query();

  const driver::Driver& api;
  CUcontext context;
  std::atomic<bool> issued;
  // Until its record is in a queue, other threads' calls may as well come before it.
  std::atomic<bool> queued = issued.load();
  std::thread::id maker = std::this_thread::get_id();
  std::weak_ptr<EventRecord> previous;
  std::atomic<bool> dropped = false;  // The work before it was cancelled.

  std::mutex mutex;  // Held while the driver is told of it.
  CUevent event;     // Null if there is nothing to wait for.
  OwnedEvent owned;  // It holds `event` if that is ours, or if the program has destroyed it.
};

// Any thread may use it.
class Events {
 public:
  Events(const driver::Driver& api, Scheduler& scheduler) : api_(api), scheduler_(scheduler) {}

  // Null unless the event's latest record is held.
  std::shared_ptr<EventRecord> held_record(CUevent event);
  // Waits until the driver has the event's latest record. Returns that record if it was held.
  std::shared_ptr<EventRecord> await_record(CUevent event);
  // Does as cuStreamWaitEvent, and holds the call back if need be.
  CUresult make_stream_wait(CUevent event, const Stream& stream);

  // These take effect in the order in which they are made.
  std::unique_ptr<Operation> record(CUevent event, const Stream& stream);
  std::unique_ptr<Operation> wait(CUevent event, const Stream& stream);
  // Before a record that goes straight to the driver, or into a capture.
  void before_record(CUevent event, bool captured);
  CUresult destroy(CUevent event);

  // Waiting for it would draw a stream into a capture.
  bool is_captured(CUevent event);
  // Another process may wait for it or record it, so what we hold back would be seen.
  void share(CUevent event);
  bool is_shared(CUevent event);

 private:
  std::shared_ptr<EventRecord> replace(CUevent event, const std::shared_ptr<EventRecord>& newer);
  void hand_over(EventRecord& record);

  const driver::Driver& api_;
  Scheduler& scheduler_;
  std::mutex mutex_;
  std::unordered_map<CUevent, std::weak_ptr<EventRecord>> latest_;
  std::set<CUevent> captured_;
  std::set<CUevent> shared_;
};

}  // namespace longhaul::runtime
