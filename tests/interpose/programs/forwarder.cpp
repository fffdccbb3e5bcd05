// Stands for WSL2's libcuda.so.1, which opens the real driver by its path and passes each call on.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

#include "driver/cuda_api.h"

namespace {

void* const kDriver = dlopen(std::getenv("FORWARDER_DRIVER"), RTLD_NOW);

template <class... Args>
CUresult unexported_copy(Args... args) {
  return reinterpret_cast<CUresult (*)(Args...)>(dlsym(kDriver, "cuMemcpyDtoH_v2"))(args...);
}

// As NVIDIA's does, this may answer with a function that is not exported.
CUresult get_proc_address(const char* name, void** function, int version, cuuint64_t flags) {
  if (std::strcmp(name, "cuMemcpyDtoH") != 0)
    return reinterpret_cast<decltype(&get_proc_address)>(dlsym(kDriver, "cuGetProcAddress"))(name, function,
                                                                                             version, flags);
  *function = reinterpret_cast<void*>(static_cast<PFN_cuMemcpyDtoH_v3020>(unexported_copy));
  return CUDA_SUCCESS;
}

void* find(const char* symbol) {
  return std::strcmp(symbol, "cuGetProcAddress") == 0 ? reinterpret_cast<void*>(get_proc_address)
                                                      : dlsym(kDriver, symbol);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
#define FORWARD(symbol, name, version, per_thread, Pointer, parameters, arguments) \
  extern "C" [[gnu::visibility("default")]] CUresult symbol parameters {           \
    return reinterpret_cast<Pointer>(find(#symbol)) arguments;                     \
  }
LONGHAUL_ENTRY_POINTS(FORWARD)
// NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
