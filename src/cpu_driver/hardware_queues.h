// A context's streams share a few hardware queues, and each queue hands its entries to the GPU in order. An
// entry that cannot start yet therefore holds up all later ones, even those of other streams. A wait for a
// value does so until it ends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu_driver/scheduler.h"

namespace longhaul::cpu_driver {

class HardwareQueues {
 public:
  HardwareQueues() = default;
  // With a `count` of zero, streams never hold each other up.
  explicit HardwareQueues(std::size_t count) : queues_(count) {}

  // Chooses the queue for a stream that has no unfinished work: an idle one, or else each in turn.
  std::size_t choose();

  TaskPtr submit(Scheduler& scheduler, std::size_t index, Work work, Tasks after, const Origin& origin);

 private:
  struct Queue {
    TaskPtr open;  // Once this is done, the next entry may start.
    TaskPtr idle;  // Once this is done, every entry has finished.
    std::uint64_t chosen_at = 0;
  };

  std::vector<Queue> queues_;
  std::uint64_t choices_ = 0;
};

}  // namespace longhaul::cpu_driver
