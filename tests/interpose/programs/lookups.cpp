// Looks symbols up as programs do, and prints who answered.
#include <dlfcn.h>

#include <cstdio>
#include <cstring>
#include <initializer_list>

#include "driver/cuda_api.h"
#include "runtime/interface.h"

extern "C" int depth();

namespace {

void show(const char* label, void* address) {
  Dl_info info{};
  const char* slash = address && dladdr(address, &info) ? std::strrchr(info.dli_fname, '/') : nullptr;
  std::printf("%s: %s\n", label, slash ? slash + 1 : "none");
}

void show_runtime() {
  std::printf("runtime: %s\n",
              dlopen(LONGHAUL_RUNTIME_LIBRARY, RTLD_LAZY | RTLD_NOLOAD) ? "loaded" : "absent");
}

// More of each kind than registers hold.
CUresult future_call(long a, int b, long c, long d, long e, long f, long g, long h, long i, float x, double y,
                     long* sum) {
  *sum = a + b + c + d + e + f + g + h + i + static_cast<long>(x * y);
  return CUDA_ERROR_NOT_READY;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  std::printf("depth: %d\n", depth());
  dlerror();
  show("cuInit with no driver", dlsym(RTLD_DEFAULT, "cuInit"));
  std::printf("error: %s\n", dlerror() ? "set" : "clear");
  show_runtime();

  void* driver = dlopen(argv[1], RTLD_NOW);
  void* neighbour = dlopen("libfirst_neighbour.so", RTLD_NOW | RTLD_NOLOAD);
  for (const char* name :
       {"cuMemFree_v2", "cuLaunchKernel", "cuGetProcAddress_v2", "cuGetExportTable", "cuNothing"}) {
    show(name, dlsym(driver, name));
  }
  show("another library's cuMemFree_v2", dlsym(neighbour, "cuMemFree_v2"));
  show("cuNeighbour", dlsym(RTLD_DEFAULT, "cuNeighbour"));
  show_runtime();

  const auto get = reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(driver, "cuGetProcAddress_v2"));
  int disagreements = 0;
  const auto compare = [&](const char* symbol, const char* name, int version, bool per_thread) {
    void* address = nullptr;
    get(name, &address, version, per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0, nullptr);
    if (address != dlsym(driver, symbol)) disagreements += std::printf("%s differs\n", symbol) > 0;
  };
#define COMPARE(symbol, name, version, per_thread, ...) compare(#symbol, name, version, per_thread);
  LONGHAUL_ENTRY_POINTS(COMPARE)
  std::printf("disagreements: %d\n", disagreements);

  const auto entry = reinterpret_cast<decltype(&longhaul_runtime)>(
      dlsym(dlopen(LONGHAUL_RUNTIME_LIBRARY, RTLD_LAZY | RTLD_NOLOAD), LONGHAUL_RUNTIME_ENTRY));
  void* hook = entry(LONGHAUL_RUNTIME_VERSION)->hook_symbol("cuFuture", reinterpret_cast<void*>(future_call));
  show("cuFuture", hook);
  long sum = 0;
  const CUresult result =
      reinterpret_cast<decltype(&future_call)>(hook)(1, 2, 4, 8, 16, 32, 64, 128, 256, 0.5F, 1024, &sum);
  std::printf("forwarded: %d %ld\n", result, sum);
}
