// Small driver-API programs in one executable: `scenarios NAME`. Each checks itself and prints "ok", natively
// as well as under longhaul. It links to libcuda, so it also exercises the exported hooks.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>

#include "scenario.h"

namespace {

void plain() { churn_once(function("churn")); }

void later_calls() {
  const Word word;
  const Word copy;
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent event = nullptr;
  OK(cuEventCreate(&event, 0));
  std::uint32_t expected = 0;
  const auto churn = [&](CUstream on) {
    OK(launch("churn", word, kTrips, on));
    expected = churned(expected, kTrips);
  };

  churn(stream);
  OK(cuMemcpyDtoDAsync(copy.device, word.device, 4, stream));
  OK(cuStreamSynchronize(stream));
  REQUIRE(*copy.host == expected);

  churn(stream);
  OK(cuEventRecord(event, stream));
  OK(cuEventSynchronize(event));
  REQUIRE(*word.host == expected);

  churn(stream);
  std::array<Word, 2> words = {copy, word};
  const CUhostFn copy_on_host = [](void* data) {
    *static_cast<Word*>(data)[0].host = *static_cast<Word*>(data)[1].host;
  };
  OK(cuLaunchHostFunc(stream, copy_on_host, words.data()));
  OK(cuStreamSynchronize(stream));
  REQUIRE(*copy.host == expected);

  churn(nullptr);
  std::uint32_t fetched = 0;
  OK(cuMemcpyDtoH(&fetched, word.device, 4));
  REQUIRE(fetched == expected);

  CUdeviceptr memory = 0;
  OK(cuMemAlloc(&memory, 4));
  churn(stream);
  OK(cuMemFree(memory));
  REQUIRE(*word.host == expected);
}

void default_streams() {
  const Word word;
  const std::array<CUstream, 5> streams = {new_stream(CU_STREAM_DEFAULT), nullptr, CU_STREAM_PER_THREAD,
                                           CU_STREAM_LEGACY, new_stream(CU_STREAM_DEFAULT)};
  for (CUstream stream : streams) OK(launch("churn", word, kTrips, stream));
  OK(cuStreamSynchronize(streams.back()));
  REQUIRE(*word.host == churned(0, streams.size() * kTrips));
}

// With the per-thread entry points, the null stream of one thread does not wait for another's.
void per_thread_streams() {
  void* address = nullptr;
  OK(cuGetProcAddress("cuLaunchKernel", &address, 7000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM,
                      nullptr));
  const Word word;
  const auto launch_here = [&](const char* name, std::uint32_t count) {
    OK(cuCtxSetCurrent(context));
    OK(reinterpret_cast<decltype(&cuLaunchKernel)>(address)(function(name), 1, 1, 1, 1, 1, 1, 0, nullptr,
                                                            Arguments(word, count).pointers(), nullptr));
  };
  function("churn");  // Loading it lazily would wait for the spinning kernel.
  launch_here("await", churned(0, kTrips));
  std::thread(launch_here, "churn", kTrips).join();
  OK(cuCtxSynchronize());
}

void independent_streams() {
  const Word word;
  CUfunction churn = function("churn");
  CUstream waiting = new_stream(CU_STREAM_NON_BLOCKING);
  OK(launch("await", word, churned(0, 2 * kTrips), waiting));
  OK(launch(churn, word, kTrips));
  OK(cuStreamSynchronize(nullptr));
  REQUIRE(cuStreamQuery(waiting) == CUDA_ERROR_NOT_READY);
  OK(launch(churn, word, kTrips));
  while (cuStreamQuery(waiting) == CUDA_ERROR_NOT_READY) std::this_thread::yield();
  OK(cuStreamQuery(waiting));
}

void threads_share_a_stream() {
  const Word word;
  const auto work = [&] {
    OK(cuCtxSetCurrent(context));
    for (int i = 0; i < 5; ++i) OK(launch("churn", word, kTrips));
  };
  std::thread other(work);
  work();
  other.join();
  OK(cuCtxSynchronize());
  REQUIRE(*word.host == churned(0, 10 * kTrips));
}

void host_spins() {
  const Word word;
  OK(launch("churn", word, kTrips));
  while (*word.host == 0) std::this_thread::yield();
  REQUIRE(*word.host == churned(0, kTrips));
  OK(cuCtxSynchronize());
}

void module_variables() {
  CUdeviceptr increment = 0;
  CUdeviceptr calls = 0;
  OK(cuModuleGetGlobal(&increment, nullptr, module, "increment"));
  OK(cuModuleGetGlobal(&calls, nullptr, module, "calls"));
  for (const std::uint32_t value : {7U, 9U}) {
    OK(cuMemcpyHtoD(increment, &value, 4));
    churn_once(function("churn"), value);
  }
  std::uint32_t count = 0;
  OK(cuMemcpyDtoH(&count, calls, 4));
  REQUIRE(count == 2);
}

void ways_to_load() {
  OK(cuModuleUnload(module));
  OK(cuModuleLoad(&module, kernel_file.c_str()));
  plain();

  // The driver may hand the same handles out again, for other code.
  OK(cuModuleUnload(module));
  std::string text = kernel_text();
  text.replace(text.find("increment = 1"), 13, "increment = 3");
  OK(cuModuleLoadDataEx(&module, text.c_str(), 0, nullptr, nullptr));
  churn_once(function("churn"), 3);

  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUfunction in_context = nullptr;
  OK(cuLibraryLoadFromFile(&library, kernel_file.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuLibraryGetKernel(&kernel, library, "churn"));
  churn_once(reinterpret_cast<CUfunction>(kernel));
  OK(cuKernelGetFunction(&in_context, kernel));
  churn_once(in_context);

  OK(cuDevicePrimaryCtxReset(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
  churn_once(reinterpret_cast<CUfunction>(kernel));
  OK(cuLibraryGetModule(&module, library));
  plain();
  OK(cuLibraryUnload(library));
}

void ways_to_launch() {
  const Word word;
  CUfunction churn = function("churn");
  Arguments arguments(word, kTrips);
  std::size_t size = 12;
  std::array<void*, 5> extra = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE,
                                &size, CU_LAUNCH_PARAM_END};
  OK(cuLaunchKernel(churn, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra.data()));
  OK(cuLaunchCooperativeKernel(churn, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments.pointers()));
  CUlaunchAttribute priority = {.id = CU_LAUNCH_ATTRIBUTE_PRIORITY};
  const CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, nullptr, &priority, 1};
  OK(cuLaunchKernelEx(&config, churn, arguments.pointers(), nullptr));
  arguments.count = 1;
  OK(cuCtxSynchronize());
  REQUIRE(*word.host == churned(0, 3 * kTrips));
}

void large_shared_memory() {
  constexpr int kBytes = 60 << 10;
  const Word word;
  CUfunction kernel = function("churn_shared");
  OK(launch(kernel, word, kTrips, nullptr, 64));
  REQUIRE(launch(kernel, word, kTrips, nullptr, kBytes) == CUDA_ERROR_INVALID_VALUE);
  OK(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kBytes));
  OK(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 50));
  OK(launch(kernel, word, kTrips, nullptr, kBytes));
  OK(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 64));
  REQUIRE(launch(kernel, word, kTrips, nullptr, kBytes) == CUDA_ERROR_INVALID_VALUE);
  OK(cuCtxSynchronize());
  REQUIRE(*word.host == churned(0, 2 * kTrips));
}

void raised_stack_limit() {
  const Word word;
  OK(launch("recurse", word, 4));
  OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 16 << 10));
  REQUIRE(*word.host == 10);
  OK(launch("recurse", word, 300));
  OK(cuCtxSynchronize());
  REQUIRE(*word.host == 45'150);
}

// A module with one kernel, whose pointers only its table's initial contents can tell.
void overwritten_function_table() {
  const std::string text = R"(.version 7.4
    .target sm_70
    .address_size 64
    .func (.param .u32 y) one() { st.param.u32 [y], 1; ret; }
    .func (.param .u32 y) three() { st.param.u32 [y], 3; ret; }
    .visible .global .align 8 .u64 slots[2] = {one, three};
    .visible .entry call_slot(.param .u64 word, .param .u32 count) {
      .reg .b64 %address, %callee;
      .reg .b32 %x, %left, %step;
      .reg .pred %more;
      .param .u32 result;
      signature: .callprototype (.param .u32 _) _ ();
      ld.param.u64 %address, [word];
      ld.param.u32 %left, [count];
      ld.global.u64 %callee, [slots];
      call (result), %callee, (), signature;
      ld.param.u32 %step, [result];
      mov.u32 %x, 0;
    again:
      mad.lo.u32 %x, %x, 5, %step;
      sub.u32 %left, %left, 1;
      setp.ne.u32 %more, %left, 0;
      @%more bra again;
      st.u32 [%address], %x;
      ret;
    })";
  CUdeviceptr slots = 0;
  OK(cuModuleLoadData(&module, text.c_str()));
  OK(cuModuleGetGlobal(&slots, nullptr, module, "slots"));
  OK(cuMemcpyDtoD(slots, slots + 8, 8));
  churn_once(function("call_slot"), 3);
}

void invalid_launches() {
  const Word word;
  CUfunction churn = function("churn");
  Arguments arguments(word, 1);
  using Shape = std::array<unsigned, 4>;
  for (const auto& [x, y, width, depth] :
       {Shape{0, 1, 1, 1}, {1, 70000, 1, 1}, {1, 1, 1025, 1}, {1, 1, 1, 65}, {1, 1, 64, 32}}) {
    REQUIRE(cuLaunchKernel(churn, x, y, 1, width, 1, depth, 0, nullptr, arguments.pointers(), nullptr) ==
            CUDA_ERROR_INVALID_VALUE);
  }
  REQUIRE(cuLaunchKernel(churn, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr) == CUDA_ERROR_INVALID_VALUE);
  REQUIRE(cuLaunchCooperativeKernel(churn, 1 << 20, 1, 1, 32, 1, 1, 0, nullptr, arguments.pointers()) ==
          CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  plain();
}

void late_fault() {
  const Word word;
  CUfunction churn = function("churn");
  OK(launch("trap_late", word, kTrips));
  REQUIRE(cuStreamSynchronize(nullptr) == CUDA_ERROR_LAUNCH_FAILED);
  REQUIRE(*word.host == 1);
  REQUIRE(launch(churn, word, 1) == CUDA_ERROR_LAUNCH_FAILED);
  OK(cuDevicePrimaryCtxReset(0));
  start();
  plain();
}

void exit_in_flight() { OK(launch("await", Word(), 1)); }

void wait_at_exit() {
  static const Word word;
  std::atexit([] {
    OK(cuCtxSynchronize());
    REQUIRE(*word.host == churned(0, kTrips));
  });
  OK(launch("churn", word, kTrips));
}

void fork_in_flight() {
  const Word word;
  OK(launch("await", word, 1));
  const pid_t child = fork();
  if (child == 0) std::exit(cuCtxSynchronize() == CUDA_SUCCESS ? 1 : 0);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  *word.host = 1;
  plain();
}

void crash() {
  plain();
  std::raise(SIGKILL);
}

// A job on another stream runs through the capture, which longhaul's own calls must not invalidate.
void graph() {
  const Word word;
  const Word other;
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CUstream beside = new_stream(CU_STREAM_NON_BLOCKING);
  CUgraph captured = nullptr;
  CUgraphExec executable = nullptr;
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(launch(function("churn_shared"), other, kTrips, beside, 4));
  OK(launch("churn", word, kTrips, stream));
  OK(cuStreamEndCapture(stream, &captured));
  OK(cuGraphInstantiate(&executable, captured, 0));
  OK(launch(function("churn_shared"), word, kTrips, stream, 4));
  OK(cuGraphLaunch(executable, stream));
  OK(cuGraphLaunch(executable, stream));
  OK(cuCtxSynchronize());
  REQUIRE(*word.host == churned(0, 3 * kTrips) && *other.host == churned(0, kTrips));
}

void short_kernel() {
  const Word word;
  for (int i = 0; i < 3; ++i) OK(launch("add_one", word, 0));
  OK(cuCtxSynchronize());
  REQUIRE(*word.host == 3);
}

// Launches of about 40 us each on the virtual clock. A brief one may come first, so that a history misleads.
void forty(const char* name, bool as_graph, bool misleads = true) {
  constexpr std::uint32_t kEach = 10'000;
  const Word word;
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  const std::uint32_t first = misleads ? 1 : kEach;
  OK(launch(name, word, first, stream));
  OK(cuStreamSynchronize(stream));
  if (as_graph) OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  for (int i = 0; i < 40; ++i) OK(launch(name, word, kEach, stream));
  if (as_graph) {
    CUgraph captured = nullptr;
    CUgraphExec executable = nullptr;
    OK(cuStreamEndCapture(stream, &captured));
    OK(cuGraphInstantiate(&executable, captured, 0));
    OK(cuGraphLaunch(executable, stream));
  }
  OK(cuCtxSynchronize());
  REQUIRE(*word.host == (name == std::string("churn") ? churned(0, 40 * kEach + first) : 40 * kEach + first));
}

void forty_sliced() { forty("churn", false); }
void forty_stubborn() { forty("stubborn", false); }
void forty_sliced_in_graph() { forty("churn", true); }
void forty_stubborn_in_graph() { forty("stubborn", true); }
void forty_never_brief() { forty("stubborn", false, false); }
void forty_never_brief_in_graph() { forty("stubborn", true, false); }

void many_short() {
  const Word word;
  for (int i = 0; i < 400; ++i) OK(launch("add_one", word, 0));
  OK(cuCtxSynchronize());
  REQUIRE(*word.host == 400);
}

// The stream waits for the host, which must first get through many launches, and a capture beside them.
void launches_behind_a_wait() {
  const Word gate;
  const Word word;
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CUstream capturing = new_stream(CU_STREAM_NON_BLOCKING);
  CUgraph captured = nullptr;
  CUfunction kernel = function("stubborn");
  CUdeviceptr managed = 0;
  OK(cuMemAllocManaged(&managed, 4, CU_MEM_ATTACH_GLOBAL));
  OK(cuStreamWaitValue32(stream, gate.device, 1, CU_STREAM_WAIT_VALUE_EQ));
  OK(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
  for (int i = 0; i < 40; ++i) OK(launch(kernel, word, 1, i % 4 == 0 ? capturing : stream));
  OK(cuStreamEndCapture(capturing, &captured));
  // This call cannot be held, so it needs all of those launches to be in the driver.
  OK(cuStreamAttachMemAsync(stream, managed, 0, CU_MEM_ATTACH_SINGLE));
  *gate.host = 1;
  OK(cuCtxSynchronize());
  REQUIRE(*word.host == 30);
}

// As nvcc leaves a file's code in a program: a wrapper that points to a fatbin, here with one entry of PTX.
struct EmbeddedCode {
  void fill(const std::string& text) {
    REQUIRE(text.size() < ptx.size());
    std::ranges::fill(ptx, '\0');
    std::ranges::copy(text, ptx.begin());
    wrapper_magic = 0x1'466243B1;
  }

  std::uint64_t wrapper_magic = 0;
  const void* fatbin = &headers;
  std::uint64_t unused = 0;
  std::array<std::uint64_t, 10> headers = {0x10'0001'BA55ED50, 64 + sizeof ptx, 0x40'0000'0001, sizeof ptx, 0,
                                           0x46'0007'0004};
  std::array<char, 6000> ptx{};
};
constinit EmbeddedCode first_file;
constinit EmbeddedCode second_file;

// As the runtime of CUDA 11 does it, past every hook.
void load_unseen(const EmbeddedCode& code) {
  const auto find =
      reinterpret_cast<void* (*)(const char*)>(dlsym(dlopen(LONGHAUL_DRIVER_PART, RTLD_NOW), "find_call"));
  REQUIRE(find != nullptr);
  void* load = find("cuModuleLoadData");
  REQUIRE(load != nullptr);
  OK(reinterpret_cast<decltype(&cuModuleLoadData)>(load)(&module, code.fatbin));
}

std::string replaced(std::string text, const std::string& old_part, const std::string& new_part) {
  return text.replace(text.find(old_part), old_part.size(), new_part);
}

// Two files have a kernel of one name, and their other kernels tell them apart. Then one is replaced.
void unseen_modules() {
  const std::string renamed = replaced(kernel_text(), "entry await", "entry abide");
  first_file.fill(kernel_text());
  for (const std::uint32_t step : {3U, 4U}) {
    second_file.fill(replaced(renamed, "%x, 5, %step", "%x, 5, " + std::to_string(step)));
    load_unseen(second_file);
    churn_once(function("churn"), step);
    OK(cuModuleUnload(module));
  }
  load_unseen(first_file);
  module_variables();
}

void unseen_twins() {
  first_file.fill(kernel_text());
  second_file.fill(replaced(kernel_text(), "%x, 5, %step", "%x, 5, 3"));
  load_unseen(second_file);
  churn_once(function("churn"), 3);
}

// The module's code is in no file of the program, though a kernel of its name is.
void unseen_stranger() {
  first_file.fill(kernel_text());
  EmbeddedCode elsewhere;
  elsewhere.fill(replaced(replaced(kernel_text(), "entry await", "entry abide"), "%x, 5, %step", "%x, 5, 3"));
  load_unseen(elsewhere);
  churn_once(function("churn"), 3);
}

// Ignores errors, as careless programs do.
void stubborn() {
  const Word word;
  for (int i = 0; i < 2; ++i) std::printf("%d ", launch("stubborn", word, kTrips));
  OK(cuCtxSynchronize());
  std::printf("%u ", *word.host);
}

void stubborn_but_brief() {
  OK(launch("stubborn_but_brief", Word(), 0));
  OK(cuCtxSynchronize());
}

void stubborn_in_huge_grid() {
  const CUresult result = cuLaunchKernel(function("stubborn_but_brief"), 1 << 30, 1, 1, 32, 1, 1, 0, nullptr,
                                         Arguments(Word(), 0).pointers(), nullptr);
  std::printf("%d ", result);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios = {SCENARIO(plain),
                                                       SCENARIO(later_calls),
                                                       SCENARIO(default_streams),
                                                       SCENARIO(per_thread_streams),
                                                       SCENARIO(independent_streams),
                                                       SCENARIO(threads_share_a_stream),
                                                       SCENARIO(host_spins),
                                                       SCENARIO(module_variables),
                                                       SCENARIO(ways_to_load),
                                                       SCENARIO(ways_to_launch),
                                                       SCENARIO(large_shared_memory),
                                                       SCENARIO(invalid_launches),
                                                       SCENARIO(overwritten_function_table),
                                                       SCENARIO(raised_stack_limit),
                                                       SCENARIO(late_fault),
                                                       SCENARIO(exit_in_flight),
                                                       SCENARIO(wait_at_exit),
                                                       SCENARIO(fork_in_flight),
                                                       SCENARIO(crash),
                                                       SCENARIO(graph),
                                                       SCENARIO(short_kernel),
                                                       SCENARIO(forty_sliced),
                                                       SCENARIO(forty_stubborn),
                                                       SCENARIO(forty_sliced_in_graph),
                                                       SCENARIO(forty_stubborn_in_graph),
                                                       SCENARIO(forty_never_brief),
                                                       SCENARIO(forty_never_brief_in_graph),
                                                       SCENARIO(many_short),
                                                       SCENARIO(unseen_modules),
                                                       SCENARIO(unseen_twins),
                                                       SCENARIO(unseen_stranger),
                                                       SCENARIO(launches_behind_a_wait),
                                                       SCENARIO(stubborn),
                                                       SCENARIO(stubborn_but_brief),
                                                       SCENARIO(stubborn_in_huge_grid)};
  return run_scenario(scenarios, argc, argv);
}
