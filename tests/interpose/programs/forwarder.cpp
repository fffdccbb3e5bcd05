// Stands for WSL2's libcuda.so.1, which opens the real driver by its path and passes each call on.
#include <dlfcn.h>

#include <cstdlib>

#include "driver/cuda_api.h"

namespace {

void* const kDriver = dlopen(std::getenv("FORWARDER_DRIVER"), RTLD_NOW);

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
#define FORWARD(symbol, name, version, per_thread, Pointer, parameters, arguments) \
  extern "C" [[gnu::visibility("default")]] CUresult symbol parameters {           \
    return reinterpret_cast<Pointer>(dlsym(kDriver, #symbol)) arguments;           \
  }
LONGHAUL_ENTRY_POINTS(FORWARD)
// NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
