// A pool of CUDA events.
#pragma once

#include <map>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "runtime/device/owned.h"

namespace longhaul::runtime {

// Keeps events for reuse, since creating one costs more than a short launch. The pool destroys no event,
// because it may outlive their contexts. Any thread may use it.
class EventPool {
 public:
  explicit EventPool(const driver::Driver& api) : api_(api) {}
  EventPool(const EventPool&) = delete;
  EventPool& operator=(const EventPool&) = delete;
  ~EventPool();

  // Fills each element of `events` with a spare event, or with a new one. The context must be current.
  CUresult take(CUcontext context, unsigned flags, std::span<OwnedEvent> events);
  void give_back(CUcontext context, unsigned flags, std::span<OwnedEvent> events);
  // Drops the spare events of a context that is gone.
  void forget(CUcontext context);

 private:
  const driver::Driver& api_;
  std::mutex mutex_;  // It is never held across a driver call.
  std::map<std::pair<CUcontext, unsigned>, std::vector<OwnedEvent>> spare_;
};

}  // namespace longhaul::runtime
