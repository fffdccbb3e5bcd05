#include "cpu_cudart/driver_link.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <string>

#include "base/log.h"
#include "driver/entry_points.h"
#include "driver/library_names.h"
#include "platform/shared_library.h"

namespace longhaul::cpu_cudart {
namespace {

using GetProcAddress = decltype(::cuGetProcAddress_v2);

GetProcAddress* load_driver() {
  const Result<platform::SharedLibrary> library = platform::SharedLibrary::load(driver::kDriverLibrary);
  if (library) return library->function<GetProcAddress>("cuGetProcAddress_v2");
  log_error("{}", library.error().message);
  return nullptr;
}

// A call is asked for by its name and the version that brought its signature.
void* resolve(std::string_view symbol, bool per_thread) {
  static GetProcAddress* const get_proc_address = load_driver();
  require(get_proc_address != nullptr, cudaErrorInsufficientDriver);
  const driver::EntryPoint* entry = driver::find_entry_point(symbol);
  require(entry != nullptr, cudaErrorCallRequiresNewerDriver);
  for (const char* suffix : {"_ptds", "_ptsz"}) {
    const driver::EntryPoint* variant = driver::find_entry_point(std::string(symbol) + suffix);
    if (per_thread && variant != nullptr) entry = variant;
  }
  void* address = nullptr;
  get_proc_address(
      std::string(entry->name).c_str(), &address, entry->version,
      entry->per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : CU_GET_PROC_ADDRESS_DEFAULT,
      nullptr);
  require(address != nullptr, cudaErrorCallRequiresNewerDriver);
  return address;
}

struct Primary {
  CUcontext context = nullptr;
  bool retained = false;
};

std::mutex primary_mutex;

// The map is by device. It is never destroyed, because programs call the runtime from exit handlers.
std::map<int, Primary>& primaries() {
  static auto* const all = new std::map<int, Primary>;
  return *all;
}

bool was_reset(CUcontext context) {
  const std::lock_guard lock(primary_mutex);
  return std::ranges::any_of(primaries(), [&](const auto& entry) {
    return entry.second.context == context && !entry.second.retained;
  });
}

}  // namespace

void* DriverEntry::address() {
  const bool per_thread = this_thread().per_thread_call;
  std::atomic<void*>& address = per_thread ? per_thread_ : legacy_;
  if (address == nullptr) address = resolve(symbol_, per_thread);
  return address;
}

void initialize_driver() {
  static const cudaError_t status = DRIVER_CALL(cuInit, 0);
  check(status);
}

int current_device() {
  CUdevice device = 0;
  return AFTER_INIT(cuCtxGetDevice, &device) == cudaSuccess ? device : 0;
}

void use_primary_context(int device) {
  const std::lock_guard lock(primary_mutex);
  Primary& primary = primaries()[device];
  if (!primary.retained) check(AFTER_INIT(cuDevicePrimaryCtxRetain, &primary.context, device));
  primary.retained = true;
  check(DRIVER_CALL(cuCtxSetCurrent, primary.context));
}

void ensure_context() {
  if (this_thread().context_checked) return;
  CUcontext current = nullptr;
  check(AFTER_INIT(cuCtxGetCurrent, &current));
  if (current == nullptr || was_reset(current)) use_primary_context(current_device());
  this_thread().context_checked = true;
}

void reset_primary_context() {
  const int device = current_device();
  const std::lock_guard lock(primary_mutex);
  check(DRIVER_CALL(cuDevicePrimaryCtxReset_v2, device));
  if (primaries()[device].retained) check(DRIVER_CALL(cuDevicePrimaryCtxRelease_v2, device));
  primaries()[device].retained = false;
  this_thread().context_checked = false;
}

}  // namespace longhaul::cpu_cudart
