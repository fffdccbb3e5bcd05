// What the programs with waits share: kernels from a new module, whose launches are therefore first launches.
#pragma once

#include <string>

#include "harness.cuh"

// A kernel spins until `awaited` is set, works for `ticks`, appends `digit` plus the word at `seen` to
// `word`, and sets `done`. Only the first block does more than spin.
struct Task {
  Word* word;
  Word digit;
  unsigned ticks = 0;
  Word* done = host_words();
  const Word* seen = host_words();
  const Word* awaited = nullptr;
  Word* started = host_words();
};

// Only a kernel that `spins` looks at Task::awaited. One that is `whole` reads %gridid, so it cannot be
// sliced.
inline std::string task_ptx(const std::string& name, bool spins, bool whole) {
  const std::string spin = R"(
  mov.u64 end, %globaltimer;
  add.u64 end, end, patience;
SPIN:
  ld.volatile.u32 x, [awaited];
  setp.ne.u32 p, x, 0;
  @p bra WORK;
  nanosleep.u32 500000;
  mov.u64 time, %globaltimer;
  setp.lt.u64 p, time, end;
  @p bra SPIN;
  st.volatile.u32 [gave_up], 1;
WORK:)";
  std::string parameters, loads;
  for (const std::string each :
       {"word", "digit", "ticks", "tick_ns", "done", "seen", "awaited", "started", "gave_up", "patience"}) {
    parameters += (parameters.empty() ? ".param .u64 _" : ", .param .u64 _") + each;
    loads += ".reg .u64 " + each + "; ld.param.u64 " + each + ", [_" + each + "];\n";
  }
  return ".visible .entry " + name + "(" + parameters +
         ") {\n.reg .u64 time, end; .reg .u32 x, y; .reg .pred p;\n" + loads +
         (whole ? "mov.u64 time, %gridid; setp.eq.u64 p, time, -1; @p ret;" : "") + (spins ? spin : "") + R"(
  mov.u32 x, %ctaid.x;
  setp.ne.u32 p, x, 0;
  @p ret;
  st.volatile.u32 [started], 1;
  membar.sys;
TICK:
  setp.eq.u64 p, ticks, 0;
  @p bra END;
  sub.u64 ticks, ticks, 1;
  mov.u64 end, %globaltimer;
  add.u64 end, end, tick_ns;
BUSY:
  mov.u64 time, %globaltimer;
  setp.lt.u64 p, time, end;
  @p bra BUSY;
  bra TICK;
END:
  membar.sys;
  ld.u32 x, [word];
  cvt.u32.u64 y, digit;
  mad.lo.u32 x, x, 11, y;
  ld.u32 y, [seen];
  add.u32 x, x, y;
  st.u32 [word], x;
  membar.sys;
  st.volatile.u32 [done], 1;
  ret;
}
)";
}

// Returns what a task leaves in its word.
inline Word after_task(Word word, Word digit, Word seen = 0) { return word * 11 + digit + seen; }

constexpr const char* kEmptyModule = ".version 7.0\n.target sm_70\n.address_size 64\n";

class TaskModule {
 public:
  // longhaul loads companions ahead for the last few kernels that a program has asked for. A crowded module's
  // real kernels are not among those.
  explicit TaskModule(bool crowded = false) {
    std::string text = kEmptyModule + task_ptx("produce", false, false) +
                       task_ptx("produce_too", false, false) + task_ptx("consume", true, false) +
                       task_ptx("whole_consume", true, true);
    const int others = crowded ? 40 : 0;
    for (int i = 0; i < others; ++i) text += ".visible .entry other" + std::to_string(i) + "() { ret; }\n";
    OK(DRIVER(cuModuleLoadData)(&module_, text.c_str()));
    whole_consume = function("whole_consume");
    consume = function("consume");
    produce_too = function("produce_too");
    produce = function("produce");
    for (int i = 0; i < others; ++i) function("other" + std::to_string(i));
    int each = 0, multiprocessors = 0;
    OK(DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor)(&each, whole_consume, 1, 0));
    OK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    filling_blocks = each * multiprocessors;
  }
  TaskModule(const TaskModule&) = delete;
  ~TaskModule() { OK(DRIVER(cuModuleUnload)(module_)); }

  CUfunction produce, produce_too, consume, whole_consume;
  unsigned filling_blocks;  // This many blocks of whole_consume leave no room for another.

 private:
  CUfunction function(const std::string& name) const {
    CUfunction found = nullptr;
    OK(DRIVER(cuModuleGetFunction)(&found, module_, name.c_str()));
    return found;
  }

  CUmodule module_ = nullptr;
};

inline CUresult launch(CUfunction kernel, Task task, cudaStream_t stream, unsigned blocks = 1) {
  std::uint64_t digit = task.digit, ticks = task.ticks, tick_ns = kTickNs,
                patience = kPatienceSeconds * 1000000000ULL;
  void* arguments[] = {&task.word, &digit,        &ticks,        &tick_ns, &task.done,
                       &task.seen, &task.awaited, &task.started, &gave_up, &patience};
  return DRIVER(cuLaunchKernel)(kernel, blocks, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
}

inline cudaGraphExec_t graph_of(CUfunction kernel, const Task& task) {
  const Stream captured(cudaStreamNonBlocking);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  OK(cudaStreamBeginCapture(captured, cudaStreamCaptureModeRelaxed));
  OK(launch(kernel, task, captured));
  OK(cudaStreamEndCapture(captured, &graph));
  OK(cudaGraphInstantiate(&executable, graph, 0));
  OK(cudaGraphDestroy(graph));
  return executable;
}

// Returns a task that waits for `flag`, and then reads it.
inline Task consumer_of(const Word* flag, Word* word, Word digit) {
  return {word, digit, 0, host_words(), flag, flag};
}

inline void set(Word* flag) { *static_cast<volatile Word*>(flag) = 1; }

inline CUresult wait_for_value(cudaStream_t stream, const Word* flag,
                               unsigned how = CU_STREAM_WAIT_VALUE_GEQ) {
  return DRIVER(cuStreamWaitValue32)(stream, reinterpret_cast<CUdeviceptr>(flag), 1, how);
}

inline cudaError_t wait_in_host_function(cudaStream_t stream, Word* flag) {
  const auto wait = [](void* awaited) {
    for (unsigned naps = 0; peek(static_cast<Word*>(awaited)) == 0 && *gave_up == 0; ++naps) {
      if (naps > kPatienceSeconds * 10000) *gave_up = 1;
      usleep(100);
    }
  };
  return cudaLaunchHostFunc(stream, wait, flag);
}

// There are more of them than a GPU has hardware queues by default.
struct ManyStreams {
  static constexpr unsigned kCount = 12;

  ManyStreams() {
    for (cudaStream_t& stream : all) OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  }
  ManyStreams(const ManyStreams&) = delete;
  ~ManyStreams() {
    for (cudaStream_t stream : all) OK(cudaStreamDestroy(stream));
  }
  cudaStream_t operator[](unsigned index) const { return all[index]; }

  cudaStream_t all[kCount];
};
