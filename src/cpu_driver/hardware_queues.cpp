#include "cpu_driver/hardware_queues.h"

#include <algorithm>
#include <utility>

namespace longhaul::cpu_driver {

std::size_t HardwareQueues::choose() {
  if (queues_.empty()) return 0;
  const auto best = std::ranges::min_element(
      queues_, {}, [](const Queue& queue) { return std::pair(!all_done({queue.idle}), queue.chosen_at); });
  best->chosen_at = ++choices_;
  return static_cast<std::size_t>(best - queues_.begin());
}

TaskPtr HardwareQueues::submit(Scheduler& scheduler, std::size_t index, Work work, Tasks after,
                               const Origin& origin) {
  if (queues_.empty()) return scheduler.submit(std::move(work), after, origin);
  Queue& queue = queues_[index];
  const auto* access = std::get_if<WordAccess>(&work);
  const bool waits_for_value = access != nullptr && access->awaited;
  after.push_back(queue.open);
  queue.open = scheduler.submit(Marker{}, after, origin);
  TaskPtr task = scheduler.submit(std::move(work), {queue.open}, origin);
  if (waits_for_value) queue.open = task;
  queue.idle = scheduler.submit(Marker{}, {queue.idle, task}, origin);
  return task;
}

}  // namespace longhaul::cpu_driver
