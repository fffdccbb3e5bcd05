// Work counts a thread's instructions by the part of the GPU that limits them, and says how long a slow GPU
// may take over it.
#pragma once

#include <cstdint>
#include <optional>

#include "base/duration.h"
#include "ptx/ir.h"

namespace longhaul::rewrite {

// An instruction that expands to many counts several times.
struct Work {
  double arithmetic = 0;
  double fp64 = 0;
  double on_chip = 0;  // These are accesses to shared, constant and local memory.
  double memory = 0;
  double atomic = 0;

  void add(const Work& other, double times = 1);
  double total() const { return weighed_by({1, 1, 1, 1, 1}); }
  // Returns the sum of each count times its weight.
  double weighed_by(const Work& weights) const;
};

// Returns nothing if the instruction may take any time. A call counts without its callee.
std::optional<Work> work_of(const ptx::Instruction& instruction);

struct DeviceSpeed {
  // `fp64_ratio` says how many times slower FP64 arithmetic is than FP32.
  static DeviceSpeed of_gpu(std::uint32_t multiprocessors, std::uint32_t clock_khz, std::uint32_t fp64_ratio);
  static DeviceSpeed of_interpreter(std::uint32_t multiprocessors);

  std::uint32_t multiprocessors = 1;
  Work busy_ns;              // One warp's instruction keeps its multiprocessor busy for this long.
  Work latency_ns;           // The warp waits this long for the result.
  bool may_migrate = false;  // The program has managed memory, so an access may move a whole page.
};

// A TimeBound holds two upper bounds on the time of some blocks.
struct TimeBound {
  // `work` is that of each thread, and `resident_blocks` is how many blocks the device holds at once.
  static TimeBound of(const Work& work, std::uint64_t blocks, std::uint64_t threads_per_block,
                      std::uint32_t resident_blocks, const DeviceSpeed& speed);

  Duration usual;     // This holds if the data lie in the device's own memory.
  Duration over_bus;  // The accesses take this long if the data lie in the host's memory instead.
};

}  // namespace longhaul::rewrite
