// Does what a framework does, in two runs, with a file for its cache.
//
//   jit compile local|global|deep linked|dlsym nvrtc|ptx|cubin|lto|lto+ptx|lto+cubin FILE [OPTION...]
//   jit warp LIBRARY PLAIN WITH_LINE_INFO FILE
//   jit launch FILE
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

template <class... Args>
void call(const char* name, Args... args) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  const CUresult result = reinterpret_cast<CUresult (*)(Args...)>(dlsym(driver, name))(args...);
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "%s failed with %d\n", name, result);
  std::_Exit(1);
}

int launch(const char* file) {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CUdeviceptr out = 0;
  int steps = 3000;
  void* arguments[] = {&out, &steps};  // NOLINT(modernize-avoid-c-arrays)
  unsigned result = 0;
  call("cuInit", 0U);
  call("cuDevicePrimaryCtxRetain", &context, 0);
  call("cuCtxSetCurrent", context);
  call("cuModuleLoad", &module, file);
  call("cuModuleGetFunction", &kernel, module, "churn");
  call("cuMemAlloc_v2", &out, 2 * sizeof result);
  call("cuLaunchKernel", kernel, 1U, 1U, 1U, 1U, 1U, 1U, 0U, nullptr, &arguments[0], nullptr);
  call("cuMemcpyDtoH_v2", &result, out, sizeof result);
  std::printf("%u\n", result);
  return 0;
}

// Calls the function of static_nvrtc.cpp.
int compile_with_warp(char** words) {
  using Compile = std::size_t (*)(const char*, const char*, int, int, int, int, bool, bool, const char*, int);
  void* compile = dlsym(dlopen(words[0], RTLD_NOW), "wp_cuda_compile_program");
  return static_cast<int>(
      reinterpret_cast<Compile>(compile)(words[1], words[2], 1, 2, 3, 4, false, true, words[3], 5));
}

}  // namespace

int main(int count, char** words) {
  if (count == 3) return launch(words[2]);
  if (count < 6) return 2;
  if (std::strcmp(words[1], "warp") == 0) return compile_with_warp(words + 2);
  // Python loads an extension, and so the libraries that it is linked to, locally.
  int scope = std::strcmp(words[2], "global") == 0 ? RTLD_GLOBAL : RTLD_LOCAL;
#ifndef __SANITIZE_ADDRESS__  // AddressSanitizer refuses this flag.
  if (std::strcmp(words[2], "deep") == 0) scope |= RTLD_DEEPBIND;
#endif
  if (dlsym(RTLD_DEFAULT, "nvJitLinkCreate") || dlsym(RTLD_DEFAULT, "nvrtcCompileProgram")) return 3;
  void* library = dlopen("libjit_compile.so", RTLD_NOW | scope);
  if (!library) return 4;
  return reinterpret_cast<int (*)(char**)>(dlsym(library, "jit_compile"))(words + 3);
}
