// A library that launches a kernel and prints its result. It is built twice: linked to the driver, and
// opening it.
#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "driver/cuda_api.h"

#define EXPORTED extern "C" [[gnu::visibility("default")]]

namespace {

constexpr const char* kCountingKernel = R"(
.version 7.0
.target sm_70
.address_size 64
.entry count(.param .u64 out) {
  .reg .pred %more;
  .reg .u32 %sum, %step;
  .reg .u64 %out;
  ld.param.u64 %out, [out];
  mov.u32 %sum, 0;
  mov.u32 %step, 0;
again:
  mad.lo.u32 %sum, %sum, 3, %step;
  add.u32 %step, %step, 1;
  setp.lt.u32 %more, %step, 1000;
  @%more bra again;
  st.global.u32 [%out], %sum;
}
)";

#ifdef LONGHAUL_LINKED
#define FIND(symbol) &(symbol)
#else
#define FIND(symbol) reinterpret_cast<decltype(&(symbol))>(find(#symbol))

// CALLER_DRIVER names the file, and CALLER_LOOKUP says how its calls are found.
void* find(const char* symbol) {
  void* driver = dlopen(std::getenv("CALLER_DRIVER"), RTLD_LAZY);
  const std::string_view lookup = std::getenv("CALLER_LOOKUP");
  if (lookup == "dlsym") return dlsym(driver, symbol);
  if (lookup == "dlvsym")
    return reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34"))(driver, symbol);

  const std::string_view versioned = symbol;
  std::array<char, 64> name{};
  versioned.copy(name.data(), versioned.find('_'));
  void* address = nullptr;
  reinterpret_cast<decltype(&cuGetProcAddress)>(dlsym(driver, "cuGetProcAddress"))(name.data(), &address,
                                                                                   12000, 0);
  return address;
}
#endif

void require_success(CUresult result, const char* symbol) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "%s failed with %d\n", symbol, result);
  std::_Exit(1);
}

#define CALL(symbol, ...) require_success((FIND(symbol))(__VA_ARGS__), #symbol)

}  // namespace

EXPORTED CUdeviceptr launch() {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CUdeviceptr out = 0;
  void* argument = &out;
  CALL(cuInit, 0);
  CALL(cuDevicePrimaryCtxRetain, &context, 0);
  CALL(cuCtxSetCurrent, context);
  CALL(cuModuleLoadData, &module, kCountingKernel);
  CALL(cuModuleGetFunction, &kernel, module, "count");
  CALL(cuMemAlloc_v2, &out, sizeof(unsigned));
  CALL(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, &argument, nullptr);
  return out;
}

EXPORTED void print_result(CUdeviceptr out) {
  unsigned result = 0;
  CALL(cuMemcpyDtoH_v2, &result, out, sizeof result);
  std::printf("%u\n", result);
}

[[gnu::constructor]] static void work_while_loading() {
  if (std::getenv("CALLER_WORKS_WHILE_LOADING")) print_result(launch());
}
