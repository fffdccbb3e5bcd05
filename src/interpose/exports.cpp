// A program that is linked to libcuda binds to these, because a preloaded library comes first.
#include <atomic>

#include "driver/cuda_api.h"
#include "interpose/client.h"

namespace {

[[gnu::noinline]] void* export_target(std::atomic<void*>& remembered, const char* symbol) {
  if (void* known = remembered.load(std::memory_order_acquire)) return known;
  void* real = longhaul::interpose::driver_symbol(symbol);
  return real ? remembered = longhaul::interpose::hook_for(symbol, real) : nullptr;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
#define LONGHAUL_EXPORT(symbol, name, version, per_thread, Pointer, parameters, arguments) \
  extern "C" [[gnu::visibility("default")]] CUresult symbol parameters {                   \
    static std::atomic<void*> remembered;                                                  \
    void* hook = export_target(remembered, #symbol);                                       \
    return hook ? reinterpret_cast<Pointer>(hook) arguments : CUDA_ERROR_NOT_SUPPORTED;    \
  }
LONGHAUL_ENTRY_POINTS(LONGHAUL_EXPORT)
// NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
