// A context with one kernel, and a model on the host of what the kernel should have computed.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace faults {

struct CallFailed {
  const char* call;
  int status;
};

#define CHECK(call)                                                      \
  if (const int status = (call); status != 0) throw faults::CallFailed { \
      #call, status                                                      \
    }

// Each thread takes its word through `trips` steps of a generator, whose increment is a variable.
constexpr const char* kPtx = R"(
.version 8.0
.target sm_75
.address_size 64
.global .align 4 .u32 increment = 12345;
.visible .entry churn(.param .u64 words, .param .u32 trips)
{
  .reg .b64 %address, %offset;
  .reg .b32 %left, %word, %step, %thread;
  .reg .pred %more;
  ld.param.u64 %address, [words];
  ld.param.u32 %left, [trips];
  mov.u32 %thread, %tid.x;
  mul.wide.u32 %offset, %thread, 4;
  add.u64 %address, %address, %offset;
  ld.global.u32 %word, [%address];
  ld.global.u32 %step, [increment];
again:
  mad.lo.u32 %word, %word, 69069, %step;
  sub.u32 %left, %left, 1;
  setp.ne.u32 %more, %left, 0;
  @%more bra again;
  st.global.u32 [%address], %word;
  ret;
})";

constexpr int kWrongResult = 4;
constexpr unsigned kThreads = 2;
using Words = std::array<std::uint32_t, kThreads>;

struct Buffer {
  void churn(std::uint32_t trips) {
    for (std::uint32_t& word : expected) {
      for (std::uint32_t trip = 0; trip < trips; ++trip) word = word * 69069 + 12345;
    }
  }

  CUdeviceptr address = 0;
  Words expected = {1, 2};
};

inline void verify(const Words& found, const Words& expected) {
  if (found == expected) return;
  std::fprintf(stderr, "wrong result: %u, not %u\n", found[0], expected[0]);
  std::_Exit(kWrongResult);
}

// It releases all that it has made, but leaves the context alive so that leaks show.
class Workbench {
 public:
  Workbench(CUdevice device, std::string code) : ptx(std::move(code)), device_(device) {}
  Workbench(const Workbench&) = delete;
  Workbench& operator=(const Workbench&) = delete;
  ~Workbench() {
    if (cuCtxSetCurrent(context_) == CUDA_SUCCESS && context_ != nullptr) cuCtxSynchronize();
    for (; !releases_.empty(); releases_.pop_back()) {
      if (releases_.back()() == CUDA_ERROR_OUT_OF_MEMORY) releases_.back()();
    }
  }

  void open() {
    CHECK(cuDevicePrimaryCtxRetain(&context_, device_));
    make_current();
    CUmodule module = nullptr;
    CHECK(cuModuleLoadData(&module, ptx.c_str()));
    at_end([module] { return cuModuleUnload(module); });
    CHECK(cuModuleGetFunction(&function, module, "churn"));
  }

  void make_current() const { CHECK(cuCtxSetCurrent(context_)); }

  void reset() {
    CHECK(cuDevicePrimaryCtxReset(device_));
    releases_.clear();
  }

  void at_end(std::function<CUresult()> release) { releases_.push_back(std::move(release)); }

  Buffer buffer() {
    Buffer made;
    CHECK(cuMemAlloc(&made.address, sizeof(Words)));
    at_end([address = made.address] { return cuMemFree(address); });
    CHECK(cuMemcpyHtoD(made.address, made.expected.data(), sizeof(Words)));
    return made;
  }

  Words* pinned_words() {
    void* made = nullptr;
    CHECK(cuMemAllocHost(&made, sizeof(Words)));
    at_end([made] { return cuMemFreeHost(made); });
    return static_cast<Words*>(made);
  }

  CUstream stream() {
    CUstream made = nullptr;
    CHECK(cuStreamCreate(&made, CU_STREAM_DEFAULT));
    at_end([made] { return cuStreamDestroy(made); });
    return made;
  }

  CUevent event() {
    CUevent made = nullptr;
    CHECK(cuEventCreate(&made, CU_EVENT_DEFAULT));
    at_end([made] { return cuEventDestroy(made); });
    return made;
  }

  void launch(Buffer& buffer, std::uint32_t trips, CUstream stream = nullptr,
              unsigned shared_bytes = 0) const {
    void* arguments[] = {&buffer.address, &trips};
    CHECK(cuLaunchKernel(function, 1, 1, 1, kThreads, 1, 1, shared_bytes, stream, arguments, nullptr));
    buffer.churn(trips);
  }

  static void read_and_verify(const Buffer& buffer) {
    Words found = {};
    CHECK(cuMemcpyDtoH(found.data(), buffer.address, sizeof found));
    verify(found, buffer.expected);
  }

  std::string ptx;
  CUfunction function = nullptr;

 private:
  CUdevice device_;
  CUcontext context_ = nullptr;
  std::vector<std::function<CUresult()>> releases_;
};

}  // namespace faults
