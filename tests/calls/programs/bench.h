// What the cases of calls.cpp share: a kernel that runs until the host releases it, and a way to make calls
// behind that kernel.
#pragma once

#include <cuda.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#define REQUIRE(condition) calls::require((condition), #condition, __LINE__)
#define OK(call) calls::require_success((call), #call, __LINE__)

namespace calls {

using Word = std::uint32_t;
using Words = std::vector<Word>;

inline void require(bool holds, const std::string& text, int line) {
  if (!holds) throw std::runtime_error("line " + std::to_string(line) + ": " + text);
}

inline void require_success(CUresult result, const std::string& text, int line) {
  require(result == CUDA_SUCCESS, text + " returned " + std::to_string(result), line);
}

// The kernel counts its trips until it is released or its patience ends. Only then does it read from the
// texture or the address that it was given, if any.
constexpr const char* kKernel = R"(
.version 7.4
.target sm_70
.address_size 64
.visible .entry await_host(.param .u64 signals, .param .u64 patience, .param .u64 texture, .param .u64 source) {
  .reg .b64 %signals, %end, %now, %from;
  .reg .b32 %released, %trips, %x, %y, %z, %w;
  .reg .pred %p;
  ld.param.u64 %signals, [signals];
  ld.param.u64 %end, [patience];
  mov.u64 %now, %globaltimer;
  add.u64 %end, %end, %now;
  mov.u32 %trips, 0;
  mov.u32 %x, 0;
again:
  add.u32 %trips, %trips, 1;
  st.volatile.u32 [%signals+4], %trips;
  ld.volatile.u32 %released, [%signals];
  mov.u64 %now, %globaltimer;
  setp.eq.u32 %p, %released, 0;
  setp.lt.and.u64 %p, %now, %end, %p;
  @%p bra again;
  st.volatile.u32 [%signals+8], %released;
  ld.param.u64 %from, [source];
  setp.ne.u64 %p, %from, 0;
  @%p ld.volatile.u32 %x, [%from];
  ld.param.u64 %from, [texture];
  setp.eq.u64 %p, %from, 0;
  @%p bra done;
  tex.1d.v4.u32.s32 {%x, %y, %z, %w}, [%from, {%x}];
done:
  st.volatile.u32 [%signals+12], %x;
  ret;
})";

struct Signals {
  Word released;
  Word trips;
  Word was_released;
  Word value;
};

// Names what the kernel reads once it is released.
struct Input {
  CUtexObject texture = 0;
  CUdeviceptr address = 0;
};

inline CUdeviceptr address_of(const volatile void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

inline Words numbered(std::size_t count) {
  Words words(count);
  for (std::size_t i = 0; i < count; ++i) words[i] = static_cast<Word>(i + 1);
  return words;
}

inline Words read(CUdeviceptr from, std::size_t count) {
  Words words(count);
  OK(cuMemcpyDtoH(words.data(), from, count * sizeof(Word)));
  return words;
}

// Waits for a condition that another thread or the device brings about.
inline bool eventually(const std::function<bool()>& holds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!holds() && std::chrono::steady_clock::now() < end)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return holds();
}

struct Bench {
  static constexpr std::size_t kBytes = 4 << 20;

  Bench() {
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    CUmodule module = nullptr;
    OK(cuModuleLoadData(&module, kKernel));
    OK(cuModuleGetFunction(&kernel, module, "await_host"));
    OK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    OK(cuMemAlloc(&memory, kBytes));
    void* host = nullptr;
    OK(cuMemHostAlloc(&host, 4096, CU_MEMHOSTALLOC_DEVICEMAP));
    signals = static_cast<Signals*>(host);
    pinned = static_cast<Word*>(host) + 64;
    const char* seconds = std::getenv("CALLS_PATIENCE_S");
    patience = static_cast<std::uint64_t>((seconds ? std::strtod(seconds, nullptr) : 30) * 1e9);
  }

  // `address` is that of the kernel's Signals.
  void launch(CUdeviceptr address, Input input = {}) {
    std::array<void*, 4> arguments = {&address, &patience, &input.texture, &input.address};
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr));
  }

  // Starts the kernel, and returns when it has run for long enough to have suspended.
  void start(Input input = {}) {
    signals->released = 0;
    signals->trips = 0;
    signals->was_released = 0;
    launch(address_of(signals), input);
    REQUIRE(eventually([&] { return signals->trips > 100; }));
  }

  // Makes the calls of `body` while the kernel runs, and fails if one of them waited for it. Returns what the
  // kernel read.
  Word behind_kernel(const std::function<void()>& body, Input input = {}) {
    start(input);
    body();
    signals->released = 1;
    OK(cuCtxSynchronize());
    REQUIRE(signals->was_released == 1);
    return signals->value;
  }

  CUcontext context = nullptr;
  CUfunction kernel = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr memory = 0;
  volatile Signals* signals = nullptr;
  Word* pinned = nullptr;
  std::uint64_t patience = 0;  // It is in nanoseconds.
};

}  // namespace calls
