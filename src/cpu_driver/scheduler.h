// Runs work in the background, each piece as soon as all that it depends on has finished. Streams, events and
// graphs are only ways of naming those dependencies.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "cpu_driver/engine.h"
#include "cpu_driver/managed_memory.h"
#include "cpu_driver/settings.h"
#include "cpu_driver/task.h"

namespace longhaul::cpu_driver {

// Every member needs `mutex` held, and those that wait release it meanwhile. The worker threads are detached,
// so a Scheduler must never be destroyed.
class Scheduler {
 public:
  // Lists the allocations that belong to other GPUs than the given one.
  using ForeignMemory = std::function<std::vector<Address>(CUdevice)>;

  Scheduler(std::mutex& mutex, const Settings& settings, Engine& engine, ManagedMemory& managed,
            ForeignMemory foreign_memory);

  TaskPtr submit(Work work, const Tasks& after, const Origin& origin);

  // Returns whether the tasks are done. Like a wait, that tells the host which kernels have ended.
  bool query(const Tasks& tasks);
  void wait(const Tasks& tasks);
  // For what has been submitted so far.
  void wait(const std::shared_ptr<FaultDomain>& domain);

  // A GPU's driver lets a context's work end before it loads or unloads code, or gives threads more stack.
  // Meanwhile other threads' launches and allocations wait. These two do the same under Stalls::loads.
  void wait_to_load(const std::shared_ptr<FaultDomain>& domain);
  void wait_for_loads(const std::shared_ptr<FaultDomain>& domain);

  // Stops running kernels, waits for the device to be idle, and starts nothing more. A callback is not waited
  // for: it may be blocked, or be what called exit().
  void shut_down();

 private:
  Share share_of(const KernelCall& call) const;
  void make_ready(const TaskPtr& task);
  void admit_kernels(FaultDomain& domain);
  void release(const TaskPtr& task);
  void finish(Task& task, Tasks& released);
  void find_workers();
  void work_forever();
  Conditions conditions_of(const Task& task);
  CUresult perform_unlocked(Task& task);

  std::mutex* mutex_;
  const Settings* settings_;
  Engine* engine_;
  ManagedMemory* managed_;
  ForeignMemory foreign_memory_;
  std::condition_variable_any work_ready_;
  std::condition_variable_any task_finished_;
  std::multimap<int, TaskPtr> ready_;
  std::set<Task*> on_device_;
  std::size_t workers_ = 0;
  std::size_t busy_workers_ = 0;
  std::uint64_t last_id_ = 0;
  bool shut_down_ = false;
};

}  // namespace longhaul::cpu_driver
