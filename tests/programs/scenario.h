// What the programs of scenarios share. Their kernels are in scenarios.ptx, in the folder of the executable.
#pragma once

#include <cuda.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#define SCENARIO(name) {#name, name}
#define REQUIRE(condition) require((condition), #condition, __LINE__)
#define OK(call) REQUIRE((call) == CUDA_SUCCESS)

constexpr std::uint32_t kTrips = 40'000;

inline void require(bool holds, const char* text, int line) {
  if (holds) return;
  std::fprintf(stderr, "line %d: %s\n", line, text);
  std::_Exit(3);
}

inline std::uint32_t churned(std::uint32_t x, std::uint32_t trips, std::uint32_t increment = 1) {
  for (; trips > 0; --trips) x = x * 5 + increment;
  return x;
}

inline std::string kernel_file;

inline std::string kernel_text() {
  std::ostringstream text;
  text << std::ifstream(kernel_file).rdbuf();
  return text.str();
}

// Mapped memory, so that the host can look at it without a call.
struct Word {
  Word() {
    void* memory = nullptr;
    OK(cuMemHostAlloc(&memory, 16, CU_MEMHOSTALLOC_DEVICEMAP));
    OK(cuMemHostGetDevicePointer(&device, memory, 0));
    host = static_cast<volatile std::uint32_t*>(memory);
    *host = 0;
  }

  volatile std::uint32_t* host = nullptr;
  CUdeviceptr device = 0;
};

inline CUcontext context;
inline CUmodule module;

inline void start() {
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
  std::string text = kernel_text();
  OK(cuModuleLoadData(&module, text.c_str()));
  std::ranges::fill(text, '?');  // The program may reuse the buffer.
}

inline CUfunction function(const char* name) {
  CUfunction found = nullptr;
  OK(cuModuleGetFunction(&found, module, name));
  return found;
}

inline CUstream new_stream(unsigned flags) {
  CUstream stream = nullptr;
  OK(cuStreamCreate(&stream, flags));
  return stream;
}

struct Arguments {
  Arguments(const Word& word, std::uint32_t trips) : address(word.device), count(trips) {}
  void** pointers() { return (list = {&address, &count}).data(); }

  CUdeviceptr address;
  std::uint32_t count;
  std::array<void*, 2> list{};
};

inline CUresult launch(CUfunction kernel, const Word& word, std::uint32_t count, CUstream stream = nullptr,
                       unsigned shared_bytes = 0) {
  return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, shared_bytes, stream, Arguments(word, count).pointers(),
                        nullptr);
}

inline CUresult launch(const char* name, const Word& word, std::uint32_t count, CUstream stream = nullptr) {
  return launch(function(name), word, count, stream);
}

inline void churn_once(CUfunction kernel, std::uint32_t increment = 1) {
  const Word word;
  OK(launch(kernel, word, kTrips));
  OK(cuCtxSynchronize());
  REQUIRE(*word.host == churned(0, kTrips, increment));
}

// Runs the scenario that the command line names, and prints "ok" if it holds.
inline int run_scenario(const std::map<std::string, void (*)()>& scenarios, int argc, char** argv) {
  REQUIRE(argc == 2 && scenarios.contains(argv[1]));
  alarm(60);  // A deadlock ends as a failure.
  const std::string program = argv[0];
  kernel_file = program.substr(0, program.rfind('/') + 1) + "scenarios.ptx";
  start();
  scenarios.at(argv[1])();
  std::puts("ok");
  return 0;
}
