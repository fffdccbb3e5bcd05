// Looks up a call of the driver, as the driver's other libraries do.
#include <dlfcn.h>

extern "C" [[gnu::visibility("default")]] void* find_call(const char* symbol) {
  // As a tail call, dlsym would take this function's caller for its own.
  void* volatile address = dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol);
  return address;
}
