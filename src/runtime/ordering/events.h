// Tracks the program's events while calls that record them or wait for them are held.
//
// In CUDA, a wait refers to the record that was the event's latest when the wait was called. Held calls reach
// the driver in a different order, so the program may record the event again before such a wait is issued.
// The earlier record then moves to an event that longhaul creates.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <unordered_map>

#include "runtime/device/owned.h"
#include "runtime/ordering/scheduler.h"

namespace longhaul::runtime {

// Stands for one call of cuEventRecord.
struct EventRecord {
  EventRecord(const driver::Driver& driver, CUevent recorded, CUcontext in, bool is_issued)
      : api(driver), context(in), issued(is_issued), event(recorded) {}

  // Returns what cuEventQuery would for this record. The record must have been issued.
  CUresult query();

  const driver::Driver& api;
  CUcontext context;
  std::atomic<bool> issued;  // The driver has been given the record, or never will be.
  // The record has entered a queue. Until then, a concurrent wait of another thread may count as earlier.
  std::atomic<bool> queued = issued.load();
  std::thread::id maker = std::this_thread::get_id();
  std::weak_ptr<EventRecord> previous;  // This was the event's latest record before.
  std::atomic<bool> dropped = false;    // The work before the record was cancelled.

  std::mutex mutex;  // It guards the two below, and is held across driver calls on `event`.
  CUevent event;     // It is null if there is nothing to wait for.
  OwnedEvent owned;  // It owns `event` if longhaul created that, or if the program has destroyed it.
};

// Knows the latest record of each event. Any thread may use it.
class Events {
 public:
  static constexpr std::string_view kWhySharedEventsWait =
      "another process shares the event, and would take it for complete";

  Events(const driver::Driver& api, Scheduler& scheduler) : api_(api), scheduler_(scheduler) {}

  // Returns the event's latest record if that is held, and otherwise null.
  std::shared_ptr<EventRecord> held_record(CUevent event);
  // Waits until the driver has the event's latest record. Returns that record if it was held.
  std::shared_ptr<EventRecord> await_record(CUevent event);
  // Does the same for an event that another process can see, and names `call` if that takes long.
  void publish_record(CUevent event, std::string_view call);
  // Returns the context of the event's latest record if that was ever held, and otherwise null.
  CUcontext context_of_record(CUevent event);
  // Has the effect of cuStreamWaitEvent. The call is held if the record is held, or unfinished work is before
  // it.
  CUresult make_stream_wait(CUevent event, const Stream& stream);

  // These make the held forms of cuEventRecord and cuStreamWaitEvent. A wait refers to the last record that
  // was made before it, in whatever order they are issued.
  std::unique_ptr<Operation> record(CUevent event, const Stream& stream);
  std::unique_ptr<Operation> wait(CUevent event, const Stream& stream);
  // Call this before a record that goes straight to the driver, or into a capture.
  void before_record(CUevent event, bool captured);
  // Destroys the event, at once or when no held call needs it any more.
  CUresult destroy(CUevent event);

  // Returns whether the event was last recorded in a capture. A stream that waits for it joins that capture.
  bool is_captured(CUevent event) { return flags_of(event).is_captured; }
  // Notes that the event is shared with another process. Its records cannot be held, because that process may
  // wait for it or record it at any time.
  void share(CUevent event);
  bool is_shared(CUevent event) { return flags_of(event).is_shared; }
  // Notes that the event has CU_EVENT_BLOCKING_SYNC, which no driver call reads back.
  void set_blocking(CUevent event);
  bool is_blocking(CUevent event) { return flags_of(event).is_blocking; }

 private:
  struct Flags {
    bool is_captured = false;
    bool is_shared = false;
    bool is_blocking = false;
  };

  Flags flags_of(CUevent event);
  std::shared_ptr<EventRecord> replace(CUevent event, const std::shared_ptr<EventRecord>& newer);
  void hand_over(EventRecord& record);

  const driver::Driver& api_;
  Scheduler& scheduler_;
  std::mutex mutex_;
  std::unordered_map<CUevent, std::weak_ptr<EventRecord>> latest_;
  std::unordered_map<CUevent, CUcontext> record_contexts_;
  std::unordered_map<CUevent, Flags> flags_;
};

}  // namespace longhaul::runtime
