// The way to the driver. It is NVIDIA's runtime's way (dlopen, dlsym for cuGetProcAddress_v2, and that for
// all else), so an interposer sees the same calls arrive as it does on a GPU.
#pragma once

#include <atomic>
#include <string_view>

#include "cpu_cudart/call.h"

namespace longhaul::cpu_cudart {

class DriverEntry {
 public:
  explicit constexpr DriverEntry(std::string_view symbol) : symbol_(symbol) {}

  // The per-thread variant, if the runtime call in progress is one.
  void* address();

 private:
  std::string_view symbol_;
  std::atomic<void*> legacy_ = nullptr;
  std::atomic<void*> per_thread_ = nullptr;
};

void initialize_driver();
// Returns the device of the thread's context, or 0 if it has none.
int current_device();
void use_primary_context(int device);
// Unless the thread has a context of the program's own, makes the primary one current.
void ensure_context();
void reset_primary_context();

inline CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
inline CUdeviceptr* as_device_address(void** pointer) { return reinterpret_cast<CUdeviceptr*>(pointer); }
inline void* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace longhaul::cpu_cudart

// Calls the driver's `symbol`. The two APIs number their errors alike.
#define DRIVER_CALL(symbol, ...)                                      \
  static_cast<cudaError_t>(reinterpret_cast<decltype(&::symbol)>([] { \
    static ::longhaul::cpu_cudart::DriverEntry entry(#symbol);        \
    return entry.address();                                           \
  }())(__VA_ARGS__))

#define AFTER_INIT(...) (::longhaul::cpu_cudart::initialize_driver(), DRIVER_CALL(__VA_ARGS__))
#define IN_CONTEXT(...) (::longhaul::cpu_cudart::ensure_context(), DRIVER_CALL(__VA_ARGS__))
