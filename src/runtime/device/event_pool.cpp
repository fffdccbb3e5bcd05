#include "runtime/device/event_pool.h"

#include <algorithm>
#include <iterator>

namespace longhaul::runtime {

EventPool::~EventPool() {
  for (auto& entry : spare_) std::ranges::for_each(entry.second, &OwnedEvent::disown);
}

CUresult EventPool::take(CUcontext context, unsigned flags, std::span<OwnedEvent> events) {
  {
    const std::lock_guard lock(mutex_);
    std::vector<OwnedEvent>& spare = spare_[{context, flags}];
    for (; !events.empty() && !spare.empty(); events = events.subspan(1)) {
      events.front() = std::move(spare.back());
      spare.pop_back();
    }
  }
  for (OwnedEvent& event : events) {
    if (const CUresult result = create_event(api_, event, flags); result != CUDA_SUCCESS) return result;
  }
  return CUDA_SUCCESS;
}

void EventPool::give_back(CUcontext context, unsigned flags, std::span<OwnedEvent> events) {
  const std::lock_guard lock(mutex_);
  std::ranges::move(events, std::back_inserter(spare_[{context, flags}]));
}

void EventPool::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  for (auto& [key, events] : spare_) {
    if (key.first == context) std::ranges::for_each(events, &OwnedEvent::disown);
  }
  std::erase_if(spare_, [&](const auto& entry) { return entry.first.first == context; });
}

}  // namespace longhaul::runtime
