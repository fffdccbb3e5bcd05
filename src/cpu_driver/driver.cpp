#include "cpu_driver/driver.h"

#include <atomic>
#include <utility>

#include "base/log.h"
#include "cpu_driver/api.h"
#include "cpu_driver/diagnostics.h"
#include "platform/threads.h"

namespace longhaul::cpu_driver {
namespace {

std::mutex driver_mutex;
// Never destroyed: detached workers, and the program's own threads, outlive static destructors.
Driver* driver_instance = nullptr;
bool driver_closed = false;
// A child made by fork() has the state but not the workers, and perhaps a lock that nobody will release.
std::atomic<bool> driver_inherited = false;

// Runs when the library is finalised, which is after the program's own exit handlers.
struct ShutdownAtExit {
  ~ShutdownAtExit() {
    if (driver_inherited || platform::other_threads_are_gone()) return;
    const std::lock_guard lock(driver_mutex);
    driver_closed = true;
    if (driver_instance == nullptr) return;
    driver_instance->scheduler.shut_down();
    if (driver_instance->settings.report) report_leftovers(*driver_instance);
  }
} shutdown_at_exit;

}  // namespace

Driver::Driver(std::mutex& mutex, Settings chosen)
    : settings(std::move(chosen)),
      engine(settings),
      managed(settings.exclusive_managed),
      scheduler(mutex, settings, engine, managed, [this](CUdevice user) { return foreign_memory(user); }) {
  for (const GpuSettings& gpu : settings.gpus) {
    gpus.push_back({gpu, std::make_shared<Context>(Context{.device = static_cast<CUdevice>(gpus.size())})});
  }
}

std::vector<Address> Driver::foreign_memory(CUdevice device) const {
  std::vector<Address> bases;
  if (gpus.size() == 1) return bases;
  for (const auto& [base, allocation] : allocations) {
    if (allocation.kind == Allocation::Kind::Device && allocation.device != device) bases.push_back(base);
  }
  return bases;
}

bool is_initialized() { return driver_instance != nullptr; }

Driver& the_driver() {
  require(!driver_closed, CUDA_ERROR_DEINITIALIZED);
  require(driver_instance != nullptr, CUDA_ERROR_NOT_INITIALIZED);
  return *driver_instance;
}

Gpu& gpu_at(CUdevice device) {
  std::vector<Gpu>& gpus = the_driver().gpus;
  require(static_cast<std::size_t>(device) < gpus.size(), CUDA_ERROR_INVALID_DEVICE);
  return gpus[static_cast<std::size_t>(device)];
}

ThreadState& this_thread() {
  static std::atomic<std::uint64_t> threads = 0;
  thread_local ThreadState state = {.id = ++threads};
  return state;
}

CallScope::CallScope(bool per_thread) {
  require(!driver_inherited, CUDA_ERROR_NOT_INITIALIZED);
  require(!platform::other_threads_are_gone(), CUDA_ERROR_DEINITIALIZED);
  require(!Engine::in_callback(), CUDA_ERROR_NOT_PERMITTED);
  lock_ = std::unique_lock(driver_mutex);
  this_thread().per_thread_call = per_thread;
}

CUresult api::cuInit(unsigned flags) {
  require(flags == 0);
  require(!driver_closed, CUDA_ERROR_DEINITIALIZED);
  if (driver_instance != nullptr) return CUDA_SUCCESS;
  const Result<Settings> settings = read_settings();
  if (!settings) {
    log_error("{}", settings.error().message);
    return CUDA_ERROR_INVALID_VALUE;
  }
  require(!settings->gpus.empty(), CUDA_ERROR_NO_DEVICE);
  driver_instance = new Driver(driver_mutex, *settings);
  platform::on_fork_in_child([] { driver_inherited = true; });
  return CUDA_SUCCESS;
}

}  // namespace longhaul::cpu_driver
