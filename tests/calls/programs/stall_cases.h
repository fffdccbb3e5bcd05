// Cases whose calls longhaul cannot queue, so that they wait for a kernel that waits for the host.
#pragma once

#include <future>

#include "release_cases.h"

namespace calls {

// Every block waits for the flag, with registers that do not change, and then adds the flag to the sum. A
// block whose patience ends sets the flag to 2, which spoils the sum.
constexpr const char* kStillKernel = R"(
.version 7.4
.target sm_70
.address_size 64
.visible .entry keep_still(.param .u64 flag, .param .u64 patience, .param .u64 sum) {
  .reg .b64 %flag, %end, %now, %sum;
  .reg .b32 %seen;
  .reg .pred %p;
  ld.param.u64 %flag, [flag];
  ld.param.u64 %end, [patience];
  mov.u64 %now, %globaltimer;
  add.u64 %end, %end, %now;
again:
  ld.volatile.u32 %seen, [%flag];
  setp.ne.u32 %p, %seen, 0;
  @%p bra done;
  nanosleep.u32 500000;
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %p, %now, %end;
  @%p bra again;
  st.volatile.u32 [%flag], 2;
done:
  ld.param.u64 %sum, [sum];
  red.add.u32 [%sum], %seen;
  ret;
})";

// Copies pageable memory in the stream's order. `source` must last until the stream has run.
inline void copy_in_order(CUdeviceptr to, const Word& source, CUstream stream) {
  CUdeviceptr from = address_of(&source);
  std::size_t bytes = sizeof source;
  std::size_t first = 0;
  CUmemcpyAttributes attributes = {CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
  OK(cuMemcpyBatchAsync(&to, &from, &bytes, 1, &attributes, &first, 1, stream));
}

// Makes each call in a thread of its own, and waits for them all.
inline void call_side_by_side(Bench& bench, const std::vector<std::function<void()>>& calls) {
  std::vector<std::future<void>> threads;
  threads.reserve(calls.size());
  for (const auto& call : calls) {
    threads.push_back(std::async(std::launch::async, [&] {
      OK(cuCtxSetCurrent(bench.context));
      call();
    }));
  }
  for (auto& thread : threads) thread.get();
}

// Makes three kinds of call that cannot be held, and then calls `afterwards`. It needs two devices.
inline void stall_in_three_ways(Bench& bench, const std::function<void()>& afterwards) {
  CUcontext other = nullptr;
  CUdeviceptr elsewhere = 0;
  OK(cuDevicePrimaryCtxRetain(&other, 1));
  OK(cuCtxSetCurrent(other));
  OK(cuMemAlloc(&elsewhere, 64));
  OK(cuCtxSetCurrent(bench.context));
  OK(cuMemsetD32(bench.memory, 41, 1));
  const Word source = 42;
  const auto copy_to_peer = [&] {
    OK(cuMemcpyPeer(bench.memory + 4, bench.context, bench.memory, bench.context, 4));
  };
  const auto free_elsewhere = [&] {
    OK(cuCtxSetCurrent(other));
    OK(cuMemFree(elsewhere));
  };
  bench.start();
  call_side_by_side(
      bench, {copy_to_peer, [&] { copy_in_order(bench.memory + 8, source, bench.stream); }, free_elsewhere});
  afterwards();
  REQUIRE(read(bench.memory + 4, 2) == Words({41, 42}));
}

// The kernel runs until its patience ends.
inline void stalls(Bench& bench) {
  stall_in_three_ways(bench, [&] { REQUIRE(bench.signals->was_released == 0); });
}

// The host releases the kernel once the calls have returned. Before that, it makes another launch and call.
inline void stalls_before_a_release(Bench& bench) {
  stall_in_three_ways(bench, [&] {
    const Word source = 43;
    bench.pinned[0] = 1;
    bench.launch(address_of(bench.pinned));
    copy_in_order(bench.memory + 12, source, bench.stream);
    bench.signals->released = 1;
    OK(cuCtxSynchronize());
    REQUIRE(bench.signals->was_released == 1 && bench.pinned[2] == 1);
    REQUIRE(read(bench.memory + 12, 1)[0] == source);
  });
}

// The call is in the per-thread stream. It is behind a launch there, which is behind an event, which is
// behind a grid of many waves in another stream.
inline void stall_behind_a_still_grid(Bench& bench) {
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  CUevent event = nullptr;
  int multiprocessors = 0;
  OK(cuModuleLoadData(&module, kStillKernel));
  OK(cuModuleGetFunction(&kernel, module, "keep_still"));
  OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  OK(cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
  OK(cuMemsetD32(bench.memory, 0, 4));
  bench.signals->released = 0;
  const auto launch = [&](unsigned blocks, CUstream stream) {
    CUdeviceptr flag = address_of(bench.signals);
    std::array<void*, 3> arguments = {&flag, &bench.patience, &bench.memory};
    OK(cuLaunchKernel(kernel, blocks, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr));
  };
  const unsigned blocks = 401U * static_cast<unsigned>(multiprocessors);
  const Word source = 44;
  launch(blocks, bench.stream);
  OK(cuEventRecord(event, bench.stream));
  OK(cuStreamWaitEvent(CU_STREAM_PER_THREAD, event, 0));
  launch(3, CU_STREAM_PER_THREAD);
  OK(cuMemcpyDtoDAsync(bench.memory + 4, bench.memory, 4, CU_STREAM_PER_THREAD));
  copy_in_order(bench.memory, source, CU_STREAM_PER_THREAD);
  OK(cuMemcpyDtoDAsync(bench.memory + 8, bench.memory, 4, CU_STREAM_PER_THREAD));
  bench.signals->released = 1;
  OK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
  REQUIRE(read(bench.memory, 3) == Words({source, blocks + 3, source}));
}

inline void stall_of_a_shared_event(Bench& bench) {
  CUevent event = nullptr;
  CUipcEventHandle handle = {};
  OK(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
  OK(cuIpcGetEventHandle(&handle, event));
  bench.behind_kernel([&] {
    OK(cuEventRecord(event, bench.stream));
    REQUIRE(cuEventQuery(event) == CUDA_ERROR_NOT_READY);
  });
  OK(cuEventQuery(event));
}

}  // namespace calls
