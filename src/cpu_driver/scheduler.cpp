#include "cpu_driver/scheduler.h"

#include <algorithm>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>

#include "base/log.h"

namespace longhaul::cpu_driver {
namespace {

// An H100 runs this many kernels at once.
constexpr std::size_t kMostWorkers = 128;

void add_dependency(const TaskPtr& task, const TaskPtr& earlier) {
  earlier->dependents.push_back(task);
  ++task->awaited;
  const TaskPtr& host_call = earlier->calls_host() ? earlier : earlier->host_call;
  if (host_call && !host_call->done && (!task->host_call || task->host_call->id < host_call->id))
    task->host_call = host_call;
}

}  // namespace

Scheduler::Scheduler(std::mutex& mutex, const Settings& settings, Engine& engine, ManagedMemory& managed,
                     ForeignMemory foreign_memory)
    : mutex_(&mutex),
      settings_(&settings),
      engine_(&engine),
      managed_(&managed),
      foreign_memory_(std::move(foreign_memory)) {}

TaskPtr Scheduler::submit(Work work, const Tasks& after, const Origin& origin) {
  FaultDomain& domain = *origin.domain;
  auto task = std::make_shared<Task>(Task{.id = ++last_id_,
                                          .work = std::move(work),
                                          .stream_id = origin.stream_id,
                                          .priority = origin.priority,
                                          .domain = origin.domain});
  domain.unfinished.insert(task->id);
  if (settings_->batches && !domain.open_batch) domain.open_batch = std::make_shared<Batch>();
  task->batch = domain.open_batch;
  for (const TaskPtr& earlier : after) {
    if (earlier && !earlier->done) add_dependency(task, earlier);
  }
  if (const auto* call = std::get_if<KernelCall>(&task->work)) {
    if (++domain.unfinished_kernels > 1)
      log_debug("the CPU device holds {} kernels", domain.unfinished_kernels);
    task->share = share_of(*call);
    managed_->note_launch(task);
  }
  if (task->awaited != 0) return task;
  if (std::holds_alternative<Marker>(task->work)) {
    Tasks none;
    finish(*task, none);
  } else {
    make_ready(task);
    find_workers();
  }
  return task;
}

bool Scheduler::query(const Tasks& tasks) {
  if (!all_done(tasks)) return false;
  managed_->note_synchronization();
  return true;
}

void Scheduler::wait(const Tasks& tasks) {
  flush(tasks);
  task_finished_.wait(*mutex_, [&] { return query(tasks); });
}

void Scheduler::wait(const std::shared_ptr<FaultDomain>& domain) {
  domain->open_batch = nullptr;
  task_finished_.wait(*mutex_, [domain, last = last_id_] {
    return domain->unfinished.empty() || *domain->unfinished.begin() > last;
  });
  managed_->note_synchronization();
}

void Scheduler::wait_to_load(const std::shared_ptr<FaultDomain>& domain) {
  if (!settings_->stalls.loads) return;
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a reset may drop the caller's reference.
  const std::shared_ptr<FaultDomain> held = domain;
  ++held->waiting_loads;
  wait(held);
  --held->waiting_loads;
  task_finished_.notify_all();
}

void Scheduler::wait_for_loads(const std::shared_ptr<FaultDomain>& domain) {
  task_finished_.wait(*mutex_, [domain] { return domain->waiting_loads == 0; });
}

Share Scheduler::share_of(const KernelCall& call) const {
  if (!settings_->stalls.occupancy) return {};
  const std::uint64_t resident = std::max(
      1U, engine_->device().resident_blocks(*call.kernel, call.block[0] * call.block[1] * call.block[2],
                                            call.dynamic_shared_bytes));
  const std::uint64_t blocks = std::uint64_t{call.grid[0]} * call.grid[1] * call.grid[2];
  return {kWholeGpu / resident, blocks >= resident ? kWholeGpu : kWholeGpu / resident * blocks};
}

void Scheduler::make_ready(const TaskPtr& task) {
  if (task->share.of_block == 0) {
    ready_.emplace(task->priority, task);
    return;
  }
  task->domain->kept_out.emplace(task->priority, task);
  admit_kernels(*task->domain);
}

// A kernel starts once one of its blocks has room, and keeps all of its share until it ends.
void Scheduler::admit_kernels(FaultDomain& domain) {
  while (!domain.kept_out.empty()) {
    const Share share = domain.kept_out.begin()->second->share;
    if (domain.occupied + share.of_block > kWholeGpu) return;
    domain.occupied += share.of_grid;
    ready_.insert(domain.kept_out.extract(domain.kept_out.begin()));
  }
}

void Scheduler::shut_down() {
  shut_down_ = true;
  for (Task* task : on_device_) task->domain->stop = true;
  task_finished_.wait(*mutex_, [this] { return on_device_.empty(); });
}

void Scheduler::finish(Task& task, Tasks& released) {
  task.done = true;
  task.finished_ns = engine_->device().now();
  if (std::holds_alternative<KernelCall>(task.work)) --task.domain->unfinished_kernels;
  task.work = Marker{};
  task.host_call = nullptr;
  task.domain->occupied -= task.share.of_grid;
  task.domain->unfinished.erase(task.id);
  for (TaskPtr& dependent : std::exchange(task.dependents, {})) {
    if (--dependent->awaited == 0) released.push_back(std::move(dependent));
  }
}

// Markers finish here, with no worker, so an event's time is taken before anything that follows it starts.
void Scheduler::release(const TaskPtr& task) {
  Tasks released;
  finish(*task, released);
  while (!released.empty()) {
    const TaskPtr next = std::move(released.back());
    released.pop_back();
    if (std::holds_alternative<Marker>(next->work)) {
      finish(*next, released);
    } else {
      make_ready(next);
    }
  }
  admit_kernels(*task->domain);
  managed_->update();
  task_finished_.notify_all();
}

// Every ready task gets a thread of its own, because a running kernel may be waiting for it.
void Scheduler::find_workers() {
  while (workers_ < std::min(kMostWorkers, busy_workers_ + ready_.size())) {
    try {
      std::thread([this] { work_forever(); }).detach();
    } catch (const std::system_error&) {
      if (workers_ == 0) throw;
      break;
    }
    ++workers_;
  }
  if (!ready_.empty()) work_ready_.notify_one();
}

void Scheduler::work_forever() {
  const std::lock_guard lock(*mutex_);
  for (;;) {
    work_ready_.wait(*mutex_, [this] { return !ready_.empty() && !shut_down_; });
    const TaskPtr task = std::move(ready_.extract(ready_.begin()).mapped());
    ++busy_workers_;
    find_workers();
    const CUresult status = perform_unlocked(*task);
    --busy_workers_;
    if (shut_down_) {
      // It may have been cut short, so no thread that is still waiting may see it done.
      task_finished_.notify_all();
      continue;
    }
    if (status != CUDA_SUCCESS) task->domain->fault(status);
    release(task);
  }
}

Conditions Scheduler::conditions_of(const Task& task) {
  const FaultDomain& domain = *task.domain;
  Conditions conditions = {.status = domain.error, .stop = &domain.stop, .watchdog = domain.watchdog};
  if (std::holds_alternative<KernelCall>(task.work)) {
    conditions.barred = foreign_memory_(domain.device);
    managed_->add_barred(task.stream_id, conditions.barred);
  }
  return conditions;
}

CUresult Scheduler::perform_unlocked(Task& task) {
  if (task.calls_host()) {
    managed_->note_synchronization();
  } else {
    on_device_.insert(&task);
  }
  Conditions conditions = conditions_of(task);
  Batch* batch = std::holds_alternative<KernelCall>(task.work) ? task.batch.get() : nullptr;
  if (batch != nullptr) conditions.batch_time = batch->begin_kernel(engine_->device().now());
  CUresult status = CUDA_ERROR_UNKNOWN;
  mutex_->unlock();
  try {
    status = engine_->perform(task.work, conditions);
  } catch (const std::exception& error) {
    log_error("the CPU device failed: {}", error.what());
  }
  mutex_->lock();
  if (batch != nullptr) batch->end_kernel(engine_->device().now());
  on_device_.erase(&task);
  return status;
}

}  // namespace longhaul::cpu_driver
