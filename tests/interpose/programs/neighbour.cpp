// Built twice: a library that wraps `depth` with RTLD_NEXT, and whose names look like the driver's.
#include <dlfcn.h>

#define EXPORTED extern "C" [[gnu::visibility("default")]]

// How many libraries define this function, from this one on.
EXPORTED int depth() {
  void* next = dlsym(RTLD_NEXT, "depth");
  return next ? 1 + reinterpret_cast<int (*)()>(next)() : 1;
}

EXPORTED int cuMemFree_v2() { return 42; }
EXPORTED int cuNeighbour() { return 43; }
