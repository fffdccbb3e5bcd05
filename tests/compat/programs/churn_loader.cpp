// Gets churn() at run time, in one of these ways:
//   churn_loader library FILE SCALE           calls main() of churn.cu, built as a shared library
//   churn_loader ptx FILE                     launches it through the driver API; FILE may be any image
//   churn_loader nvrtc LIBRARY SOURCE ARCH    the same, compiled by that NVRTC
//   churn_loader print LIBRARY SOURCE ARCH    only prints that PTX
#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "churn_check.h"
#include "platform/file.h"

namespace {

void require(bool condition, const std::string& complaint) {
  if (condition) return;
  std::fprintf(stderr, "churn_loader: %s\n", complaint.c_str());
  std::exit(1);
}

#define REQUIRE_SUCCESS(call) require((call) == 0, #call " failed")

// Every function that is called this way returns an int or an enumeration.
template <class... Arguments>
int call_in(const char* library, const char* name, Arguments... arguments) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
  require(function != nullptr, std::string("cannot load ") + name + " from " + library);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

std::string text_of(const char* path) { return longhaul::platform::read_file(path, 1 << 20).value(); }

// NVRTC is loaded by its path because the tests use several versions of it.
std::string compile(const char* nvrtc, const char* source, const std::string& architecture) {
  void* program = nullptr;
  REQUIRE_SUCCESS(
      call_in(nvrtc, "nvrtcCreateProgram", &program, text_of(source).c_str(), source, 0, nullptr, nullptr));
  const std::string option = "-arch=" + architecture;
  const char* options[] = {option.c_str(), "-std=c++17"};
  const bool compiled = call_in(nvrtc, "nvrtcCompileProgram", program, 2, options) == 0;
  std::size_t size = 0;
  REQUIRE_SUCCESS(call_in(nvrtc, compiled ? "nvrtcGetPTXSize" : "nvrtcGetProgramLogSize", program, &size));
  std::string text(size, '\0');
  REQUIRE_SUCCESS(call_in(nvrtc, compiled ? "nvrtcGetPTX" : "nvrtcGetProgramLog", program, text.data()));
  REQUIRE_SUCCESS(call_in(nvrtc, "nvrtcDestroyProgram", &program));
  require(compiled, text);
  return text;
}

template <class T>
std::vector<T> take(CUdeviceptr buffer, std::size_t count) {
  std::vector<T> values(count);
  REQUIRE_SUCCESS(cuMemcpyDtoH(values.data(), buffer, count * sizeof(T)));
  REQUIRE_SUCCESS(cuMemFree(buffer));
  return values;
}

int launch(const std::string& ptx) {
  constexpr unsigned kBlocks = 2;
  constexpr std::size_t kThreads = std::size_t{kBlocks} * kChurnThreads;
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  REQUIRE_SUCCESS(cuInit(0));
  REQUIRE_SUCCESS(cuDevicePrimaryCtxRetain(&context, 0));
  REQUIRE_SUCCESS(cuCtxSetCurrent(context));
  REQUIRE_SUCCESS(cuModuleLoadData(&module, ptx.c_str()));
  REQUIRE_SUCCESS(cuModuleGetFunction(&kernel, module, "churn"));

  CUdeviceptr words = 0, reals = 0, architecture = 0;
  for (CUdeviceptr* buffer : {&words, &reals, &architecture})
    REQUIRE_SUCCESS(cuMemAlloc(buffer, kThreads * 8));
  int rounds = 9;
  void* parameters[] = {&words, &reals, &architecture, &rounds};
  REQUIRE_SUCCESS(
      cuLaunchKernel(kernel, kBlocks, 1, 1, kChurnThreads, 1, 1, 0, nullptr, parameters, nullptr));
  const bool right = report_churn(take<unsigned>(words, kThreads), take<float>(reals, 2 * kThreads),
                                  take<unsigned>(architecture, 1)[0], rounds);
  return right ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string way = argc > 1 ? argv[1] : "";
  if (way == "library" && argc == 4) return call_in(argv[2], "main", 2, argv + 2);
  if (way == "ptx" && argc == 3) return launch(text_of(argv[2]));
  if (way == "nvrtc" && argc == 5) return launch(compile(argv[2], argv[3], argv[4]));
  require(way == "print" && argc == 5, "wrong arguments; see the top of churn_loader.cpp");
  std::fputs(compile(argv[2], argv[3], argv[4]).c_str(), stdout);
}
