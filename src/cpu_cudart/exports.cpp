// A symbol for every call that the toolkit declares, so that an unsupported one fails when it is made, by
// name, and not when the program starts.
#include "cpu_cudart/call.h"

namespace longhaul::cpu_cudart {

#define LONGHAUL_EXPORT_AS(symbol, name, per_thread, parameters, arguments)     \
  LONGHAUL_EXPORTED cudaError_t symbol parameters {                             \
    try {                                                                       \
      begin_call(per_thread);                                                   \
      if (!is_defined(reinterpret_cast<void*>(&api::name))) unsupported(#name); \
      return end_call(api::name arguments);                                     \
    } catch (...) {                                                             \
      return end_call_in_catch();                                               \
    }                                                                           \
  }
#define LONGHAUL_EXPORT(name, ...) LONGHAUL_EXPORT_AS(name, name, false, __VA_ARGS__)
#define LONGHAUL_EXPORT_PER_THREAD(symbol, name, ...) LONGHAUL_EXPORT_AS(symbol, name, true, __VA_ARGS__)
// Their signatures need the headers of a graphics library, and the arguments are never read.
#define LONGHAUL_EXPORT_UNSUPPORTED(name)                               \
  LONGHAUL_EXPORTED cudaError_t name() {                                \
    return guarded(false, []() -> cudaError_t { unsupported(#name); }); \
  }

namespace {

// Compilers warn of a direct test where they can see the definition.
bool is_defined(const void* function) { return function != nullptr; }

}  // namespace

LONGHAUL_RUNTIME_CALLS(LONGHAUL_EXPORT)
LONGHAUL_RUNTIME_PER_THREAD_CALLS(LONGHAUL_EXPORT_PER_THREAD)
LONGHAUL_RUNTIME_GRAPHICS_CALLS(LONGHAUL_EXPORT_UNSUPPORTED)
LONGHAUL_EXPORT_UNSUPPORTED(__cudaGetProcAddress)
LONGHAUL_EXPORT_UNSUPPORTED(__cudaRegisterHostVar)
LONGHAUL_EXPORT_UNSUPPORTED(__cudaRegisterUnifiedTable)

}  // namespace longhaul::cpu_cudart
