#include "cpu_driver/task.h"

#include <algorithm>

namespace longhaul::cpu_driver {

void FaultDomain::fault(CUresult status) {
  if (error == CUDA_SUCCESS) error = status;
  stop = true;
}

bool Task::calls_host() const {
  return std::holds_alternative<HostCall>(work) || std::holds_alternative<StreamCallback>(work);
}

bool all_done(const Tasks& tasks) {
  return std::ranges::all_of(tasks, [](const TaskPtr& task) { return !task || task->done; });
}

void flush(const Tasks& tasks) {
  for (const TaskPtr& task : tasks) {
    if (task && task->batch == task->domain->open_batch) task->domain->open_batch = nullptr;
  }
}

Duration Batch::begin_kernel(std::uint64_t now_ns) {
  count_until(now_ns);
  ++running_;
  return time_;
}

void Batch::end_kernel(std::uint64_t now_ns) {
  count_until(now_ns);
  --running_;
}

void Batch::count_until(std::uint64_t now_ns) {
  if (running_ > 0) time_ += Duration(now_ns - counted_until_ns_);
  counted_until_ns_ = now_ns;
}

}  // namespace longhaul::cpu_driver
