// Scenarios in which memory, the stack or the processor is scarce: `resources NAME`. Each checks itself and
// prints "ok", natively as well as under longhaul.
#include <bit>
#include <chrono>
#include <ctime>
#include <functional>
#include <thread>
#include <vector>

#include "scenario.h"

namespace {

using namespace std::chrono_literals;

// This is deeper than the default stack allows.
constexpr std::uint32_t kDeep = 400;

// While this exists, just enough device memory is free to load a small module.
class AllMemory {
 public:
  AllMemory() {
    CUdeviceptr spared = 0;
    OK(cuMemAlloc(&spared, 4 << 10));
    for (std::size_t bytes = std::size_t{1} << 36; bytes > 0; bytes /= 2) {
      for (CUdeviceptr piece = 0; cuMemAlloc(&piece, bytes) == CUDA_SUCCESS;) pieces_.push_back(piece);
    }
    OK(cuMemFree(spared));
  }
  AllMemory(const AllMemory&) = delete;
  AllMemory& operator=(const AllMemory&) = delete;
  ~AllMemory() {
    for (const CUdeviceptr piece : pieces_) OK(cuMemFree(piece));
  }

 private:
  std::vector<CUdeviceptr> pieces_;
};

CUgraphExec graph_of(const std::function<void(CUstream)>& work) {
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CUgraph captured = nullptr;
  CUgraphExec executable = nullptr;
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  work(stream);
  OK(cuStreamEndCapture(stream, &captured));
  OK(cuGraphInstantiate(&executable, captured, 0));
  return executable;
}

void once_without_memory(const Word& word, const std::function<CUresult()>& churn) {
  {
    const AllMemory all;
    OK(churn());
    OK(cuCtxSynchronize());
  }
  OK(churn());
  OK(cuCtxSynchronize());
  REQUIRE(*word.host == churned(0, 2 * kTrips));
}

void full_once() {
  const Word word;
  CUfunction churn = function("churn");
  once_without_memory(word, [&] { return launch(churn, word, kTrips); });
}

void full_once_in_graph() {
  const Word word;
  CUgraphExec graph = graph_of([&](CUstream stream) { OK(launch("churn", word, kTrips, stream)); });
  once_without_memory(word, [&] { return cuGraphLaunch(graph, nullptr); });
}

// The program measures the free memory, launches a grid that fills the device, and then takes that memory.
void idle_state() {
  const Word word;
  CUfunction churn = function("churn");
  churn_once(churn);
  std::size_t left = 0;
  std::size_t total = 0;
  OK(cuMemGetInfo(&left, &total));
  OK(cuLaunchKernel(churn, 8, 1, 1, 1024, 1, 1, 0, nullptr, Arguments(word, 1).pointers(), nullptr));
  OK(cuCtxSynchronize());
  CUdeviceptr all = 0;
  OK(cuMemAlloc(&all, left));
  OK(cuMemFree(all));
  churn_once(churn);
}

void expect_triangle(const Word& word, std::uint32_t depth) {
  OK(cuCtxSynchronize());
  REQUIRE(*word.host == depth * (depth + 1) / 2);
}

// The graph stays the same, and its kernel reads the depth from the word.
void graph_stack() {
  const Word word;
  std::string text = kernel_text();
  const std::string from_count = "ld.param.u32 %x, [count];\n  st.param";
  text.replace(text.find(from_count), from_count.size(), "ld.volatile.u32 %x, [%address]; st.param");
  OK(cuModuleLoadData(&module, text.c_str()));
  CUgraphExec graph = graph_of([&](CUstream stream) { OK(launch("recurse", word, 0, stream)); });
  for (const std::uint32_t depth : {4U, kDeep}) {
    if (depth == kDeep) OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 24 << 10));
    *word.host = depth;
    OK(cuGraphLaunch(graph, nullptr));
    expect_triangle(word, depth);
  }
}

// The driver raises the stack limit to fit a kernel with a large frame.
void grown_stack() {
  const Word word;
  CUfunction recurse = function("recurse");
  OK(launch(recurse, word, 4));
  OK(cuModuleLoadData(&module, R"(.version 7.4
    .target sm_70
    .address_size 64
    .visible .entry large(.param .u64 word, .param .u32 count) {
      .local .align 4 .b8 frame[24576];
      .reg .b64 %at, %offset;
      .reg .b32 %x;
      ld.param.u32 %x, [count];
      cvt.u64.u32 %offset, %x;
      mov.u64 %at, frame;
      add.u64 %at, %at, %offset;
      st.local.u32 [%at], %x;
      ld.local.u32 %x, [frame];
      ld.param.u64 %at, [word];
      st.u32 [%at], %x;
      ret;
    })"));
  OK(launch("large", word, 0));
  OK(launch(recurse, word, kDeep));
  expect_triangle(word, kDeep);
}

void stack_limit_read_back() {
  constexpr std::size_t kLimit = 24 << 10;
  const Word word;
  OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, kLimit));
  for (int i = 0; i < 5; ++i) {
    OK(launch("recurse", word, kDeep));
    expect_triangle(word, kDeep);
    std::size_t limit = 0;
    OK(cuCtxGetLimit(&limit, CU_LIMIT_STACK_SIZE));
    REQUIRE(limit == kLimit);
    OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, limit));
  }
}

// The driver refuses to unload a library's module. The first launch is too short to suspend.
void refused_unload() {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  OK(cuLibraryLoadFromFile(&library, kernel_file.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuLibraryGetModule(&module, library));
  OK(cuLibraryGetKernel(&kernel, library, "churn"));
  OK(launch(reinterpret_cast<CUfunction>(kernel), Word(), 1));
  REQUIRE(cuModuleUnload(module) != CUDA_SUCCESS);
  churn_once(reinterpret_cast<CUfunction>(kernel));
}

std::chrono::nanoseconds time_of_thread() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// A spinning thread would use the whole time. The bound leaves room for a build with sanitizers.
void expect_to_sleep(const std::function<void()>& wait) {
  const Word word;
  OK(launch("await", word, 0));
  wait();
  OK(launch("await", word, 1));
  const auto began = std::chrono::steady_clock::now();
  const auto used = time_of_thread();
  const std::jthread releaser([&] {
    std::this_thread::sleep_for(400ms);
    *word.host = 1;
  });
  wait();
  REQUIRE(4 * (time_of_thread() - used) < std::chrono::steady_clock::now() - began);
}

void blocking_context() {
  OK(cuDevicePrimaryCtxSetFlags(0, CU_CTX_SCHED_BLOCKING_SYNC));
  expect_to_sleep([] { OK(cuStreamSynchronize(nullptr)); });
}

void blocking_event() {
  CUevent event = nullptr;
  OK(cuEventCreate(&event, CU_EVENT_BLOCKING_SYNC));
  expect_to_sleep([&] {
    OK(cuEventRecord(event, nullptr));
    OK(cuEventSynchronize(event));
  });
}

// The kernel waits for the host, which first makes calls that do not wait for kernels.
void calls_that_do_not_wait() {
  const Word word;
  const Word other;
  CUfunction churn = function("churn");
  OK(launch("await", word, 1));
  std::size_t stack_bytes = 0;
  OK(cuCtxGetLimit(&stack_bytes, CU_LIMIT_STACK_SIZE));
  OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, stack_bytes));
  OK(cuCtxSetLimit(CU_LIMIT_PRINTF_FIFO_SIZE, 2 << 20));
  OK(cuCtxSetLimit(CU_LIMIT_MAX_L2_FETCH_GRANULARITY, 32));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuDevicePrimaryCtxRelease(0));
  CUstream beside = new_stream(CU_STREAM_NON_BLOCKING);
  OK(launch(churn, other, kTrips, beside));
  OK(cuStreamSynchronize(beside));
  *word.host = 1;
  OK(cuCtxSynchronize());
}

// A managed word that only one stream and the host may use.
struct AttachedWord : Word {
  explicit AttachedWord(CUstream stream) {
    OK(cuMemAllocManaged(&device, sizeof *host, CU_MEM_ATTACH_HOST));
    OK(cuStreamAttachMemAsync(stream, device, 0, CU_MEM_ATTACH_SINGLE));
    OK(cuStreamSynchronize(stream));
    host = std::bit_cast<volatile std::uint32_t*>(device);
    *host = 0;
  }
};

// Sliced and unsliced kernels take turns, and the host reads the word while another thread's kernel runs.
void attached_to_own_stream() {
  const AttachedWord word(CU_STREAM_PER_THREAD);
  CUfunction await = function("await");
  std::uint32_t expected = 0;
  for (int i = 0; i < 2; ++i) {
    OK(launch("add_one", word, 0, CU_STREAM_PER_THREAD));
    OK(launch("churn", word, kTrips, CU_STREAM_PER_THREAD));
    OK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
    expected = churned(expected + 1, kTrips);
    const Word gate;
    std::thread([&] {
      OK(cuCtxSetCurrent(context));
      OK(launch(await, gate, 1, CU_STREAM_PER_THREAD));
    }).join();
    REQUIRE(*word.host == expected);
    *gate.host = 1;
    OK(cuCtxSynchronize());
  }
}

// The stream is captured while its kernel runs, and used again afterwards.
void attached_through_a_capture() {
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  const AttachedWord word(stream);
  CUgraph captured = nullptr;
  OK(launch("churn", word, kTrips, stream));
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(cuStreamEndCapture(stream, &captured));
  OK(cuStreamSynchronize(stream));
  OK(launch("churn", word, kTrips, stream));
  OK(cuStreamAttachMemAsync(stream, word.device, 0, CU_MEM_ATTACH_HOST));
  OK(cuStreamSynchronize(stream));
  REQUIRE(*word.host == churned(0, 2 * kTrips));
}

// Global managed memory is the host's again after each kind of wait, behind long and short kernels.
void global_managed_memory() {
  Word word;
  OK(cuMemAllocManaged(&word.device, sizeof *word.host, CU_MEM_ATTACH_GLOBAL));
  word.host = std::bit_cast<volatile std::uint32_t*>(word.device);
  CUevent event = nullptr;
  OK(cuEventCreate(&event, 0));
  for (CUstream stream : {CUstream{}, CU_STREAM_PER_THREAD, new_stream(CU_STREAM_NON_BLOCKING)}) {
    for (const bool by_event : {false, true}) {
      *word.host = 0;
      for (const std::uint32_t trips : {1U, 1U, kTrips, 1U}) OK(launch("churn", word, trips, stream));
      if (by_event) OK(cuEventRecord(event, stream));
      OK(by_event ? cuEventSynchronize(event) : cuStreamSynchronize(stream));
      REQUIRE(*word.host == churned(0, kTrips + 3));
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  return run_scenario({SCENARIO(full_once), SCENARIO(full_once_in_graph), SCENARIO(idle_state),
                       SCENARIO(graph_stack), SCENARIO(grown_stack), SCENARIO(stack_limit_read_back),
                       SCENARIO(refused_unload), SCENARIO(blocking_context), SCENARIO(blocking_event),
                       SCENARIO(calls_that_do_not_wait), SCENARIO(attached_to_own_stream),
                       SCENARIO(attached_through_a_capture), SCENARIO(global_managed_memory)},
                      argc, argv);
}
