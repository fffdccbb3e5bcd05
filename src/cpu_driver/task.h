// A task is one piece of work that has been submitted, with what it waits for.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/duration.h"
#include "cpu_driver/work.h"

namespace longhaul::cpu_driver {

// The work of a context between two flushes. The watchdog counts the time in which any kernel of it runs.
// Times are on the device's clock.
class Batch {
 public:
  // Returns the time so far.
  Duration begin_kernel(std::uint64_t now_ns);
  void end_kernel(std::uint64_t now_ns);

 private:
  void count_until(std::uint64_t now_ns);

  int running_ = 0;
  std::uint64_t counted_until_ns_ = 0;
  Duration time_{0};
};

struct Task;
using TaskPtr = std::shared_ptr<Task>;
using Tasks = std::vector<TaskPtr>;  // May hold nulls, which count as done.

// The work of one context. A fault in any of it ends all of it.
struct FaultDomain {
  // Gives the context a sticky error, unless it has one, and stops its kernels.
  void fault(CUresult status);

  CUdevice device = 0;
  Duration watchdog{0};
  CUresult error = CUDA_SUCCESS;
  std::atomic<bool> stop = false;
  std::set<std::uint64_t> unfinished;  // Task ids.
  int unfinished_kernels = 0;
  int waiting_loads = 0;
  std::shared_ptr<Batch> open_batch;
  std::uint64_t occupied = 0;            // The running kernels take this much of kWholeGpu.
  std::multimap<int, TaskPtr> kept_out;  // These kernels wait only for room, by priority.
};

// Says where work was submitted.
struct Origin {
  std::shared_ptr<FaultDomain> domain;
  std::uint64_t stream_id = 0;
  int priority = 0;  // Among ready tasks, a lower one starts first.
};

// The room that a kernel takes, in parts of kWholeGpu. Both are zero unless the device counts occupancy.
constexpr std::uint64_t kWholeGpu = std::uint64_t{1} << 32;
struct Share {
  std::uint64_t of_block = 0;
  std::uint64_t of_grid = 0;
};

struct Task {
  bool calls_host() const;

  std::uint64_t id = 0;
  Work work;
  std::uint64_t stream_id = 0;
  int priority = 0;
  std::shared_ptr<FaultDomain> domain;
  Share share;
  TaskPtr host_call;  // This is the latest host function or callback that the task waits for, if any.
  std::shared_ptr<Batch> batch;  // Null unless the device batches.
  std::size_t awaited = 0;
  Tasks dependents;
  bool done = false;
  std::uint64_t finished_ns = 0;  // On the device's clock.
};

bool all_done(const Tasks& tasks);
// Ends the open batch if one of the tasks is in it. Waiting does so too.
void flush(const Tasks& tasks);

}  // namespace longhaul::cpu_driver
