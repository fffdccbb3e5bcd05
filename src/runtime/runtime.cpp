#include "runtime/runtime.h"

#include <cstdlib>
#include <utility>
#include <vector>

#include "base/log.h"
#include "driver/context_id.h"
#include "platform/threads.h"
#include "runtime/kernels/tap.h"

namespace longhaul::runtime {
namespace {

// Asking the driver slows the threads that are launching.
constexpr Duration kCollectionPeriod = std::chrono::milliseconds(4);

std::atomic<Runtime*> process_runtime;

TimePoint steady_now() { return std::chrono::steady_clock::now(); }

}  // namespace

Runtime& Runtime::instance() {
  Runtime* current = process_runtime.load(std::memory_order_acquire);
  if (current) return *current;
  // The child has neither the parent's threads, which may hold its locks, nor the use of its contexts.
  [[maybe_unused]] static const bool forks_handled =
      (platform::on_fork_in_child([] { process_runtime = nullptr; }), true);
  std::unique_ptr<Runtime> made(new Runtime(**driver::Driver::load(), Settings::from_environment()));
  return process_runtime.compare_exchange_strong(current, made.get()) ? *made.release() : *current;
}

Runtime::Runtime(const driver::Driver& api, Settings settings)
    : api_(api),
      settings_(std::move(settings)),
      ledger_(settings_.ledger_folder),
      supervision_(settings_, steady_now),
      registry_(api, settings_),
      events_(api),
      graphs_(api, events_),
      scheduler_(
          api, steady_now,
          {[this](bool held) { on_work(held); }, [this](CUresult result) { on_late_failure(result); }}),
      watch_(api, supervision_, settings_, steady_now, [this] { wake(); }),
      services_{settings_, supervision_, watch_, attributes_,
                [this](const Tally& tally) { return refuse(tally); }},
      background_([this] { return step_in_background(); }),
      standby_([this] { return scheduler_.stand_by(); }),
      nameless_(std::make_shared<const Identity>(Identity{.name = "(unnamed kernel)"})) {}

std::optional<Duration> Runtime::step_in_background() {
  const std::optional<Duration> nap = scheduler_.tend();
  const TimePoint now = steady_now();
  if (nap && now < next_collection_) return nap;
  next_collection_ = now + kCollectionPeriod;
  const bool is_watching = watch_.collect();
  return graphs_.collect() || is_watching ? nap.value_or(kCollectionPeriod) : nap;
}

void Runtime::on_work(bool held) {
  if (!held) return background_.wake();
  background_.rouse();
  standby_.wake();
}

void Runtime::on_late_failure(CUresult result) {
  log_error("a call that waited behind a kernel failed with {}, so results are incomplete",
            api_.describe(result));
  ledger_.mark_failed();
}

// A job in flight is left as it is, like a native kernel. A static destructor that waits for it still drives
// it.
void Runtime::prepare_for_exit() {
  exiting_ = true;
  background_.stop();
  standby_.stop();
  watch_.collect();
}

Result<std::shared_ptr<Kernel>> Runtime::find_kernel(CUcontext context, CUfunction handle) {
  if (tap) tap->on_kernel();
  unsigned long long id = 0;
  const CUresult asked = driver::context_id(api_, context, id);
  if (asked != CUDA_SUCCESS) return fail("{}", api_.describe(asked));

  std::unique_lock lock(mutex_);
  const auto known = contexts_.find(context);
  const bool was_replaced = known != contexts_.end() && known->second.id != id;
  const std::uint64_t version = registry_.version();
  if (known != contexts_.end() && !was_replaced) {
    const auto found = known->second.kernels.find(handle);
    if (found != known->second.kernels.end() && found->second.registry_version == version)
      return found->second.kernel;
  }
  lock.unlock();
  if (was_replaced) forget(context);
  auto identity = registry_.identify(handle);
  if (!identity) identity = nameless_;

  lock.lock();
  auto entry = contexts_.find(context);
  if (entry == contexts_.end()) {
    auto inspected = Context::inspect(api_, context, settings_);
    if (!inspected) return tl::unexpected(inspected.error());
    entry = contexts_.emplace(context, ContextEntry{std::move(*inspected), id}).first;
    // This late, so that it runs before the handlers with which CUDA shuts down.
    std::call_once(exit_handler_, [] {
      platform::at_exit([] {
        if (Runtime* current = process_runtime.load()) current->prepare_for_exit();
      });
    });
  }
  auto& [kernel, registry_version] = entry->second.kernels[handle];
  registry_version = identity == nameless_ ? 0 : version;
  if (!kernel || kernel->identity() != identity) {
    kernel = std::make_shared<Kernel>(entry->second.context, handle, std::move(identity), registry_, ledger_,
                                      settings_.slicing.mode == Slicing::Mode::Stress);
  }
  return kernel;
}

CUresult Runtime::set_attribute(const Original& original) {
  const std::lock_guard lock(attributes_);
  const CUresult result = original();
  attributes_changed();
  return result;
}

void Runtime::stack_size_changed(std::size_t bytes) {
  CUcontext current = nullptr;
  if (api_.cuCtxGetCurrent(&current) != CUDA_SUCCESS) return;
  const std::lock_guard lock(mutex_);
  if (const auto entry = contexts_.find(current); entry != contexts_.end()) {
    entry->second.context->stack_bytes = static_cast<std::uint32_t>(bytes);
  }
}

CUresult Runtime::synchronise() {
  scheduler_.wait_for_all();
  CUcontext current = nullptr;
  return api_.cuCtxGetCurrent(&current) == CUDA_SUCCESS ? scheduler_.error_of(current) : CUDA_SUCCESS;
}

CUresult Runtime::cancellation_unless(const std::function<bool()>& does_not_wait) {
  CUcontext current = nullptr;
  if (!scheduler_.has_errors() || does_not_wait() || api_.cuCtxGetCurrent(&current) != CUDA_SUCCESS)
    return CUDA_SUCCESS;
  return scheduler_.take_error(current);
}

CUresult Runtime::expect_rejection(CUresult result) {
  if (result != CUDA_SUCCESS) return result;
  log_error(
      "the driver accepted a call that seemed invalid, so it ran out of order and results may be wrong; {}",
      slicing::reasons::kReportIt);
  ledger_.mark_failed();
  return CUDA_ERROR_UNKNOWN;
}

CUresult Runtime::wait_for_event(CUevent event, const Stream& stream) {
  if (!events_.held_record(event)) {
    const Scheduler::Turn turn(scheduler_, stream, Scheduler::Turn::When::OnlyNow);
    if (turn) return api_.cuStreamWaitEvent(stream.handle, event, 0);
  }
  return scheduler_.submit(stream, events_.wait(event, stream));
}

std::shared_ptr<Mark> Runtime::await_record(CUevent event) {
  auto mark = events_.held_record(event);
  if (mark) scheduler_.wait_until(mark->issued);
  return mark;
}

CUresult Runtime::unload(const void* handle, const Original& original) {
  // An endless kernel must not keep the process from ending, and its variables must not go while it runs.
  if (exiting_) return scheduler_.is_idle() ? original() : CUDA_SUCCESS;
  scheduler_.wait_for_all();
  graphs_.forget_decisions();
  // Before the driver can give the handle to another thread's module.
  const std::shared_ptr<Module> module = registry_.remove(handle);
  std::vector<std::shared_ptr<Kernel>> orphans;
  if (module) {
    const std::lock_guard lock(mutex_);
    for (auto& entry : contexts_) {
      std::erase_if(entry.second.kernels, [&](const auto& known) {
        if (known.second.kernel->identity()->module != module) return false;
        orphans.push_back(known.second.kernel);
        return true;
      });
    }
  }
  for (const auto& kernel : orphans) kernel->unload();
  return original();
}

CUresult Runtime::release_context(const std::function<CUcontext()>& which, const Original& original,
                                  const std::function<bool()>& is_gone) {
  if (exiting_ && !scheduler_.is_idle()) return CUDA_SUCCESS;
  scheduler_.wait_for_all();
  graphs_.forget_decisions();
  graphs_.collect();
  const auto paused = watch_.pause();
  watch_.collect();
  CUcontext context = which();
  const CUresult result = original();
  if (result == CUDA_SUCCESS && context && is_gone()) forget(context);
  return result;
}

void Runtime::forget(CUcontext context) {
  log_debug("context {} is gone", static_cast<void*>(context));
  scheduler_.forget(context);
  watch_.forget(context);
  graphs_.forget(context);
  registry_.forget(context);
  const std::lock_guard lock(mutex_);
  contexts_.erase(context);
}

}  // namespace longhaul::runtime
