// What the ordering cases share. They rest on CUDA's documented behaviour alone, and know nothing of
// longhaul.
//
// A kernel reads a word when it starts and appends a decimal digit to it when it ends, so the word spells the
// order of the work, and overlapping work loses a digit. A kernel that is held at a gate ends only when the
// host opens it, so every call made in between has provably not waited for the kernel.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define STRING_OF(text) #text
#define PLACE(line, text) __FILE__ ":" STRING_OF(line) ": " text
#define RETURNS(call, status) \
  (current_call = PLACE(__LINE__, #call), check_status(call, status, PLACE(__LINE__, #call)))
#define OK(call) RETURNS(call, 0)
#define EQUAL(value, wanted) check_value(value, wanted, PLACE(__LINE__, #value))
#define REQUIRE(condition) EQUAL(bool(condition), true)
#define AWAIT(condition) \
  for (current_call = PLACE(__LINE__, #condition); !(condition);) usleep(50)
// The program links with no driver library.
#define DRIVER(name) reinterpret_cast<decltype(&name)>(driver_entry(#name))

using Word = unsigned;

inline unsigned setting(const char* name, unsigned otherwise) {
  const char* text = getenv(name);
  return text != nullptr ? atoi(text) : otherwise;
}

// A tick outlasts a slice, so a kernel of several ticks must suspend however busy the machine is.
const unsigned kTickNs = setting("ORDERING_SLICE_US", 1000) * 1250;
const unsigned kPatienceSeconds = setting("ORDERING_PATIENCE_S", 5);
const unsigned kVeryLongTicks = setting("ORDERING_LONG_TICKS", 240);
constexpr unsigned kLongTicks = 3;

struct Gate {
  volatile Word open;
  volatile Word reached;  // It is set after kLongTicks.
};

struct Step {
  Word* word;
  Word digit;
  unsigned ticks;
  Gate* gate;
  const Word* source;  // If it is set, the kernel reads it in place of the word.
  const Word* more_ticks;
  Word* last_store;
  unsigned tick_ns = kTickNs;
  unsigned patience_seconds = kPatienceSeconds;
  volatile Word* gave_up;
};

// The modulus is prime, so no early digit is ever shifted out.
__host__ __device__ inline Word appended(Word word, Word digit) {
  return (word * 10ULL + digit) % 4294967291ULL;
}

__device__ inline std::uint64_t now() {
  std::uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

// In a grid of several blocks, each adds its digit instead.
__global__ void step(Step step) {
  const Word before = *static_cast<const volatile Word*>(step.source != nullptr ? step.source : step.word);
  const unsigned ticks = step.ticks + (step.more_ticks != nullptr ? *step.more_ticks : 0);
  const std::uint64_t deadline = now() + step.patience_seconds * 1000000000ULL;
#pragma unroll 1
  for (unsigned tick = 0; tick < ticks; ++tick) {
    if (step.gate != nullptr && tick == kLongTicks) {
      step.gate->reached = 1;
      __threadfence_system();
      while (step.gate->open == 0 && *step.gave_up == 0) {
        if (now() > deadline) *step.gave_up = 1;
      }
    }
    for (const std::uint64_t end = now() + step.tick_ns; now() < end;) {
    }
  }
  if (step.last_store != nullptr) *step.last_store = 1;
  if (gridDim.x > 1) {
    atomicAdd(step.word, step.digit);
  } else {
    *step.word = appended(before, step.digit);
  }
  __threadfence_system();
}

// Each slice would have a %gridid of its own, so this kernel cannot be sliced.
__global__ void stubborn(Word* word, Word digit) {
  std::uint64_t grid;
  asm volatile("mov.u64 %0, %%gridid;" : "=l"(grid));
  *word = appended(*word, digit + (grid == ~0ULL));
}

inline std::atomic<const char*> current_call{"the start"};
inline volatile Word* gave_up = nullptr;

[[noreturn]] inline void fail() {
  fflush(stdout);
  _exit(1);
}

inline void check_value(long long value, long long wanted, const char* place) {
  if (value == wanted) return;
  fprintf(stderr, "%s is %lld, not %lld\n", place, value, wanted);
  fail();
}

inline void check_status(int status, int wanted, const char* place) {
  if (gave_up != nullptr && *gave_up != 0) {
    fprintf(stderr, "%s waited for a kernel that was waiting for the host\n", place);
    fail();
  }
  check_value(status, wanted, place);
}

inline void* driver_entry(const char* name) {
  void* function = nullptr;
  OK(cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, cudaEnableDefault, nullptr));
  REQUIRE(function != nullptr);
  return function;
}

// Zeroed words, allocated ahead because an allocation may wait for kernels.
struct Arena {
  static constexpr std::size_t kWords = 1 << 16;

  Word* take(std::size_t count) {
    const std::size_t first = used.fetch_add((count + 3) / 4 * 4);
    REQUIRE(first + count <= kWords);
    return words + first;
  }

  Word* words = nullptr;
  std::atomic<std::size_t> used{0};
};
inline Arena host_arena, device_arena;

inline Word* host_words(std::size_t count = 1) { return host_arena.take(count); }
inline Word* device_words(std::size_t count = 1) { return device_arena.take(count); }
inline Word peek(const Word* word) { return *static_cast<const volatile Word*>(word); }
inline Gate* new_gate() { return reinterpret_cast<Gate*>(host_words(2)); }
inline void open(Gate* gate) { gate->open = 1; }

inline Step brief(Word* word, Word digit) {
  Step result = {word, digit};
  result.gave_up = gave_up;
  return result;
}

inline Step lengthy(Word* word, Word digit, unsigned ticks = kLongTicks) {
  Step result = brief(word, digit);
  result.ticks = ticks;
  return result;
}

inline Step gated(Word* word, Word digit, Gate* gate) {
  Step result = lengthy(word, digit, kLongTicks + 2);
  result.gate = gate;
  return result;
}

inline cudaError_t launch(Step arguments, cudaStream_t stream, unsigned blocks = 1) {
  step<<<blocks, 1, 0, stream>>>(arguments);
  return cudaGetLastError();
}

inline cudaError_t launch_stubborn(Word* word, Word digit, cudaStream_t stream) {
  stubborn<<<1, 1, 0, stream>>>(word, digit);
  return cudaGetLastError();
}

inline cudaError_t copy(Word* to, const Word* from, cudaStream_t stream, std::size_t count = 1) {
  return cudaMemcpyAsync(to, from, count * sizeof(Word), cudaMemcpyDefault, stream);
}

// Whether a case goes on at once after hold(), or only once the kernel is past its first slices.
inline bool go_on_late = false;

inline void settle(Gate* gate) {
  if (go_on_late) AWAIT(gate->reached != 0);
}

// Appends 1 to the word, once the gate is opened. The stream must be free to start it.
inline Gate* hold(Word* word, cudaStream_t stream) {
  Gate* gate = new_gate();
  OK(launch(gated(word, 1, gate), stream));
  settle(gate);
  return gate;
}

// The data of the two kinds of callback.
inline Word* host_step(Word* word, Word digit) {
  Word* data = host_words(2);
  data[0] = word - host_arena.words;
  data[1] = digit;
  return data;
}

inline void append_on_host(void* step) {
  const Word* data = static_cast<Word*>(step);
  host_arena.words[data[0]] = appended(host_arena.words[data[0]], data[1]);
}

inline void append_in_callback(cudaStream_t, cudaError_t status, void* step) {
  EQUAL(status, cudaSuccess);
  append_on_host(step);
}

class Stream {
 public:
  // The stream that a case is mainly about: the default one where that is per thread.
  Stream() {
#ifndef CUDA_API_PER_THREAD_DEFAULT_STREAM
    OK(cudaStreamCreate(&handle_));
#endif
  }
  explicit Stream(unsigned flags, int priority = 0) {
    OK(cudaStreamCreateWithPriority(&handle_, flags, priority));
  }
  Stream(const Stream&) = delete;
  ~Stream() {
    if (handle_ != nullptr) OK(cudaStreamDestroy(handle_));
  }
  operator cudaStream_t() const { return handle_; }

 private:
  cudaStream_t handle_ = nullptr;
};

inline cudaEvent_t new_event(unsigned flags = cudaEventDefault) {
  cudaEvent_t event = nullptr;
  OK(cudaEventCreateWithFlags(&event, flags));
  return event;
}

// Opens the gate, and checks the word, which nothing may have touched so far, after the stream's work.
#define RELEASE(gate, stream, word, wanted) \
  (EQUAL(peek(word), 0), open(gate), OK(cudaStreamSynchronize(stream)), EQUAL(peek(word), wanted))

// CUDA loads code at its first use, which may wait for running kernels.
inline void load_kernels() {
  cudaFuncAttributes attributes;
  OK(cudaFuncGetAttributes(&attributes, step));
  OK(cudaFuncGetAttributes(&attributes, stubborn));
}

inline void prepare() {
  if (gave_up != nullptr) return;
  constexpr std::size_t kBytes = Arena::kWords * sizeof(Word);
  OK(cudaHostAlloc(&host_arena.words, kBytes, cudaHostAllocMapped | cudaHostAllocPortable));
  OK(cudaMalloc(&device_arena.words, kBytes));
  Word* words = device_arena.words;
  OK(cudaMemset(words, 0, kBytes));
  OK(cudaMemset2D(words, 16, 0, 4, 2));
  OK(cudaMemcpy(words, words + 8, 4, cudaMemcpyDeviceToDevice));
  OK(cudaMemcpy2D(words, 16, words + 8, 8, 4, 2, cudaMemcpyDeviceToDevice));
  OK(cudaMemcpy(host_arena.words, words, kBytes, cudaMemcpyDeviceToHost));
  load_kernels();
  gave_up = host_words();
}

// A Shared case leaves the process fit for others, and is run several times. A Once case does too, but is run
// once. A Bare one starts before CUDA.
enum class Kind { Shared, Once, Alone, Bare };

struct Case {
  const char* name;
  Kind kind;
  void (*run)();
};
inline std::vector<Case> cases;

#define CASE(kind, name)                                                         \
  void name();                                                                   \
  const bool name##_listed = (cases.push_back({#name, Kind::kind, name}), true); \
  void name()
