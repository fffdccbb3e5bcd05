#include "runtime/runtime.h"

#include <memory>
#include <utility>

#include "base/log.h"
#include "platform/threads.h"
#include "run_folder/own_page.h"
#include "runtime/device/fault.h"

namespace longhaul::runtime {
namespace {

// Timings are collected at most once in this period, because querying events slows the threads that launch.
constexpr Duration kCollectionPeriod = std::chrono::milliseconds(4);

std::atomic<Runtime*> process_runtime;
constinit Attachment attached;

}  // namespace

void Runtime::attach(const Attachment& attachment) { attached = attachment; }

CallInterceptor* Runtime::interceptor() { return attached.calls; }

bool Runtime::has_checkpoints() { return attached.checkpoints != nullptr; }

bool Runtime::exists() { return process_runtime != nullptr; }

Runtime& Runtime::instance() {
  Runtime* current = process_runtime.load(std::memory_order_acquire);
  if (current) return *current;
  // The child of a fork needs a new runtime. It cannot use the parent's contexts, and it lacks the parent's
  // threads, which may have held the runtime's locks.
  [[maybe_unused]] static const bool forks_handled =
      (platform::on_fork_in_child([] { process_runtime = nullptr; }), true);
  std::unique_ptr<Runtime> made(
      new Runtime(**driver::Driver::load(), run_folder::Settings::from_environment(), attached.checkpoints));
  return process_runtime.compare_exchange_strong(current, made.get()) ? *made.release() : *current;
}

Runtime::Runtime(const driver::Driver& api, run_folder::Settings settings, CheckpointHooks* checkpoints)
    : api_(api),
      settings_(std::move(settings)),
      run_stats_(settings_.stats_folder),
      control_(settings_, steady_now),
      registry_(api, settings_),
      scheduler_(api, steady_now,
                 {[this](bool held) { on_work(held); }, [this](CUresult result) { on_late_failure(result); },
                  [this](CUcontext context) { launcher_.loads().preload(context); },
                  [this] { timer_.end_group(); }}),
      events_(api, scheduler_),
      releases_(api, scheduler_),
      kernels_(api, settings_, registry_, run_stats_, checkpoints,
               {[this] { register_exit_handler(); }, [this](CUcontext context) { forget(context); }}),
      timer_(
          api, control_, settings_, steady_now, [this] { wake(); }, [this] { return kernels_.make_room(); }),
      launcher_(api, settings_, run_stats_, control_, scheduler_, events_, kernels_, timer_, checkpoints),
      graphs_(api, events_),
      graph_launcher_(api, scheduler_, events_, kernels_, timer_, launcher_, graphs_),
      background_([this] { return step_in_background(); }),
      relief_([this] { return scheduler_.relieve(); }),
      standby_([this] { return scheduler_.stand_by([this] { relief_.wake(); }); }) {}

std::optional<Duration> Runtime::step_in_background() {
  const std::optional<Duration> nap = scheduler_.poll_in_background();
  const TimePoint now = steady_now();
  if (nap && now < next_collection_) return nap;
  next_collection_ = now + kCollectionPeriod;
  const bool is_timing = timer_.collect();
  // An idle thread comes here more often, and the samples must be evenly spaced.
  if (now >= next_sample_) {
    next_sample_ = now + kCollectionPeriod;
    control_.sample_business(now, is_timing || scheduler_.has_running_job());
  }
  const bool is_releasing = releases_.collect();
  return graphs_.collect() || is_timing || is_releasing ? nap.value_or(kCollectionPeriod) : nap;
}

void Runtime::on_work(bool held) {
  held ? background_.wake_now() : background_.wake();
  if (held || !scheduler_.waiters().is_empty()) standby_.wake();
}

void Runtime::on_late_failure(CUresult result) {
  log_error("a call that waited behind a kernel failed with {}, so results are incomplete",
            api_.describe(result));
  run_stats_.mark_failed();
}

void Runtime::on_error(CUresult error) {
  note_if_lasting(api_, error);
  if (!run_folder::is_lasting_error(static_cast<int>(error))) return;
  timer_.end_group();
  timer_.collect();
}

// Stops the runtime's threads. A job in flight is not waited for, just as a native kernel is not. A static
// destructor that waits for the job still runs its slices, on its own thread.
void Runtime::prepare_for_exit() {
  exiting_ = true;
  background_.stop();
  standby_.stop();
  relief_.stop();
  timer_.collect();
}

// Handlers run in reverse order, so this one runs before those of CUDA and of the modules loaded so far.
void Runtime::register_exit_handler() {
  if (const std::uint64_t loads = registry_.loads(); loads_before_exit_handler_.exchange(loads) == loads)
    return;
  platform::at_exit([] {
    if (Runtime* current = process_runtime.load()) current->prepare_for_exit();
  });
}

CUresult Runtime::unload(const void* handle, const OriginalCall& original) {
  // During exit, waiting for an endless job would keep the process from ending. But a running job needs its
  // module's variables, so the module stays loaded if there is any work.
  if (exiting_) return scheduler_.is_idle() ? original() : CUDA_SUCCESS;
  scheduler_.wait_for_all();
  graphs_.forget_decisions();
  launcher_.loads().forget(registry_.find(handle).get());
  return kernels_.unload(handle, original);
}

CUresult Runtime::release_context(const std::function<CUcontext()>& which, const OriginalCall& original,
                                  const std::function<bool()>& is_gone) {
  if (exiting_ && !scheduler_.is_idle()) return CUDA_SUCCESS;
  scheduler_.wait_for_all();
  graphs_.forget_decisions();
  graphs_.collect();
  releases_.collect();
  launcher_.loads().forget();
  const std::lock_guard lock(forgetting_);
  auto paused = timer_.pause();
  timer_.collect();
  CUcontext context = which();
  const CUresult result = original();
  if (result != CUDA_SUCCESS || !context || !is_gone()) return result;
  timer_.forget(context);
  // forget() waits for threads that have claimed a queue, and one of those may be waiting for the timer.
  paused.unlock();
  forget(context);
  return result;
}

void Runtime::forget(CUcontext context) {
  const std::lock_guard lock(forgetting_);
  log_debug("context {} is gone", static_cast<void*>(context));
  scheduler_.forget(context);
  timer_.forget(context);
  graphs_.forget(context);
  releases_.forget(context);
  registry_.forget(context);
  kernels_.forget(context);
}

}  // namespace longhaul::runtime
