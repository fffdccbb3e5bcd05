// Checks jobs, on the CPU device or on a GPU: `jobs CASE...`, or `jobs` for the devices. check.sh runs it in
// every way that it can be linked and started. No case depends on timing: kernels that must not end wait for
// a flag.
#include <dlfcn.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <longhaul/devices.hpp>
#include <longhaul/launch.hpp>
#include <thread>
#include <type_traits>
#include <vector>

using namespace std::chrono_literals;
using longhaul::Job;
using longhaul::JobState;
using longhaul::launch;
using longhaul::LaunchConfig;
using longhaul::Progress;

#define CHECK(...) check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __LINE__)
#define CUDA(call) check((call) == cudaSuccess, #call, __LINE__)
#define THROWS(status, text, ...) check(throws(status, text, [&] { __VA_ARGS__; }), #__VA_ARGS__, __LINE__)

using LaunchPart = void(Job*, const LaunchConfig*, unsigned*, unsigned);
extern "C" LaunchPart launch_part1;
extern "C" LaunchPart launch_part2;

constexpr int kThreads = 32;

__host__ __device__ unsigned scramble(unsigned x, unsigned rounds) {
  for (unsigned i = 0; i < rounds; ++i) x = (x ^ x >> 7) * 33 + i;
  return x;
}

__global__ void churn(unsigned* values, unsigned rounds) {
  values[threadIdx.x] = scramble(values[threadIdx.x], rounds);
}

// Only a safepoint finds the two halves equal for long.
__global__ void count_until(volatile unsigned* counts, const volatile unsigned* stop) {
  for (unsigned count = 1; !*stop; ++count) counts[threadIdx.x] = counts[kThreads + threadIdx.x] = count;
}

__global__ void set_when(unsigned* value, unsigned to, const volatile unsigned* go) {
  while (go && !*go) {
  }
  value[threadIdx.x] = to;
}

__global__ void trap_after(unsigned rounds) {
  if (scramble(1, rounds) != 1) __trap();
}

__global__ void greet() { printf("a kernel says hello\n"); }

__global__ void meet(unsigned* value, unsigned rounds) {
  extern __shared__ unsigned room[];
  room[threadIdx.x] = scramble(threadIdx.x, rounds);
  __syncthreads();
  if (threadIdx.x == 0) *value = room[1];
}

static __global__ void twin(unsigned* out, unsigned rounds) { *out = scramble(0, rounds); }

__constant__ unsigned seed;
__constant__ unsigned steps[2];
__device__ unsigned total;
__managed__ unsigned managed_total;

struct alignas(16) Options {
  char tag;
  unsigned rounds;
};

template <class Value>
__global__ void use_variables(bool is_on, Options options, Value offset, const void* nothing) {
  const unsigned value =
      scramble(seed + blockIdx.y, options.rounds) + options.tag + static_cast<unsigned>(offset);
  if (is_on && !nothing) atomicAdd(&total, value), atomicAdd(&managed_total, value);
}

// Each trip reads the constant again. It counts the trips that find another value than `wanted`.
__global__ void count_strangers(unsigned* strangers, unsigned wanted, const volatile unsigned* stop) {
  unsigned count = 0;
  unsigned seen = 0;
  for (unsigned trip = 0; seen == 0; ++trip) {
    seen = *stop;
    count += steps[(trip ^ count) & 1] != wanted;
  }
  *strangers = count;
}

template <class Body>
__global__ void apply(Body body) {
  body();
}

template <class... Arguments>
auto launches(int, Arguments... arguments) -> decltype(launch(churn, {}, arguments...), std::true_type());
template <class... Arguments>
std::false_type launches(long, Arguments...);
template <class... Arguments>
constexpr bool kLaunches = decltype(launches(0, Arguments()...))::value;
static_assert(kLaunches<unsigned*, short> && kLaunches<std::nullptr_t, unsigned>);
static_assert(!kLaunches<float*, unsigned> && !kLaunches<const unsigned*, unsigned>);
static_assert(!kLaunches<unsigned*> && !kLaunches<unsigned*, unsigned, int>);
static_assert(std::is_nothrow_move_constructible_v<Job> && !std::is_copy_constructible_v<Job>);

namespace {

unsigned rounds;  // Enough for several slices.
bool hooked;      // It is false if CUDA had started before the library was loaded.
std::string folder;

void check(bool holds, const char* what, int line) {
  if (holds) return;
  std::printf("FAILED at line %d: %s\n", line, what);
  std::fflush(stdout);
  std::_Exit(1);
}

template <class Body>
bool throws(longhaul_status status, const char* text, const Body& body) {
  try {
    body();
  } catch (const longhaul::Exception& error) {
    if (error.status() == status && std::strstr(error.what(), text)) return true;
    std::printf("status %d, CUDA error %d: %s\n", error.status(), error.cuda_error(), error.what());
  }
  return false;
}

LaunchConfig brief(cudaStream_t stream = nullptr, dim3 block = kThreads) {
  LaunchConfig config = {1, block, 0, stream, 200us};
  config.unordered = !hooked;
  return config;
}

LaunchConfig paused(cudaStream_t stream = nullptr) {
  LaunchConfig config = brief(stream);
  config.paused = true;
  return config;
}

template <class Predicate>
void until(Job& job, const Predicate& holds) {
  while (!holds()) CHECK(!job.wait_for(100us));
}

void run_a_while(Job& job) {
  const std::uint64_t enough = job.progress().slices + 3;
  until(job, [&] { return job.progress().slices >= enough; });
}

// What each case gets.
struct Fixture {
  Fixture() {
    CUDA(cudaMalloc(&values, 2 * kThreads * sizeof *values));
    CUDA(cudaMemset(values, 0, 2 * kThreads * sizeof *values));
    CUDA(cudaHostAlloc(&flag, kThreads * sizeof *flag, cudaHostAllocMapped));
    *flag = 0;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA(cudaDeviceSynchronize());
  }

  std::vector<unsigned> read() const {
    std::vector<unsigned> copy(2 * kThreads);
    CUDA(cudaMemcpy(copy.data(), values, copy.size() * sizeof *values, cudaMemcpyDeviceToHost));
    return copy;
  }
  // Checks that no thread of count_until is halfway through a trip.
  std::vector<unsigned> read_counts() const {
    const auto counts = read();
    CHECK(std::equal(counts.begin(), counts.begin() + kThreads, counts.begin() + kThreads));
    return counts;
  }
  Job endless(const LaunchConfig& config = brief()) const {
    return launch(count_until, config, values, flag);
  }
  void raise_flag() const { *static_cast<volatile unsigned*>(flag) = 1; }

  unsigned* values = nullptr;
  unsigned* flag = nullptr;
  cudaStream_t stream = nullptr;
};

void finishes_sliced(Job& job) {
  if (const auto why = job.why_not_sliced()) std::printf("not sliced: %s\n", why->reason.c_str());
  CHECK(job.wait() == JobState::Finished && job.sliced());
  const Progress progress = job.progress();
  CHECK(progress.slices > 1 && progress.suspensions > 0 && progress.fraction == 1.0 &&
        progress.remaining == 0s);
  CHECK(progress.device_time > 0s && progress.elapsed > 0s);
}

void variables(Fixture&) {
  for (unsigned value : {5, 6}) {
    CUDA(cudaMemcpyToSymbol(seed, &value, sizeof value));
    CUDA(cudaMemcpyToSymbol(total, &value, sizeof value));
    managed_total = value;
    LaunchConfig config = brief(nullptr, 1);
    config.grid = {1, 2};
    Job job = launch(use_variables<double>, config, true, {3, rounds}, 4, nullptr);
    finishes_sliced(job);
    unsigned sum = 0;
    CUDA(cudaMemcpyFromSymbol(&sum, total, sizeof sum));
    CHECK(sum == value + scramble(value, rounds) + scramble(value + 1, rounds) + 14 && managed_total == sum);
  }
}

void shapes(Fixture& f) {
  // The limit is raised after the kernel's first job.
  for (int bytes : {1 << 10, 60 << 10}) {
    CUDA(cudaFuncSetAttribute(meet, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    LaunchConfig config = brief(cudaStreamPerThread);
    config.shared_bytes = bytes;
    config.cooperative = bytes < 2 << 10;
    Job job = launch(meet, config, f.values, rounds + bytes);
    finishes_sliced(job);
    CHECK(f.read()[0] == scramble(1, rounds + bytes));
  }
  launch(greet, {1, 1});
  std::printf("and then the host\n");
}

unsigned part_sum(unsigned part) {
  unsigned sum = part;
  for (unsigned i = 0; i < rounds; ++i) sum = (sum ^ sum >> 3) + part;
  return sum;
}

void twins(Fixture& f) {
  const LaunchConfig config = brief(nullptr, 1);
  Job job = launch(twin, config, f.values, rounds);
  finishes_sliced(job);
  CHECK(f.read()[0] == scramble(0, rounds));
  // Only a hook can tell these two apart.
  for (unsigned part : {1, 2}) {
    (part == 1 ? launch_part1 : launch_part2)(&job, &config, f.values, rounds);
    if (hooked) finishes_sliced(job);
    CHECK(job.wait() == JobState::Finished && f.read()[0] == part_sum(part));
    if (hooked) continue;
    CHECK(job.why_not_sliced()->code == "ambiguous-name" && job.progress().slices == 1);
    LaunchConfig strict = config;
    strict.strict = true;
    THROWS(LONGHAUL_ERROR_NOT_SLICED, "a name of its own", launch_part1(&job, &strict, f.values, rounds));
  }
}

// It is built with -rdc, and closed while its job is under way.
void library(Fixture& f) {
  void* handle = dlopen((folder + "/part3.so").c_str(), RTLD_NOW);
  CHECK(handle || !std::puts(dlerror()));
  const LaunchConfig config = paused();
  Job job;
  reinterpret_cast<LaunchPart*>(dlsym(handle, "launch_part3"))(&job, &config, f.values, rounds);
  dlclose(handle);
  job.resume();
  finishes_sliced(job);
  CHECK(f.read()[0] == part_sum(3));
}

void pausing(Fixture& f) {
  Job job = f.endless(paused());
  CHECK(!job.wait_for(1ms) && job.progress().state == JobState::Paused && f.read()[0] == 0);
  unsigned earlier = 0;
  for (int i = 0; i < 3; ++i) {
    job.resume();
    run_a_while(job);
    job.pause();
    const Progress progress = job.progress();
    const auto counts = f.read_counts();
    CHECK(progress.state == JobState::Paused && counts[0] > std::exchange(earlier, counts[0]));
    // None of this waits for the job.
    unsigned* other = nullptr;
    CUDA(cudaMalloc(&other, kThreads * sizeof *other));
    set_when<<<1, kThreads>>>(other, 1, nullptr);
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaFree(other));
    CHECK(!job.wait_for(2ms) && f.read() == counts);
    CHECK(job.progress().slices == progress.slices && job.progress().elapsed == progress.elapsed);
  }
  f.raise_flag();
  job.resume();
  finishes_sliced(job);
}

void cancelling(Fixture& f) {
  Job first = f.endless();
  Job second = launch(set_when, brief(), f.values + kThreads, 0, nullptr);
  Job third = launch(set_when, brief(), f.values, 7, nullptr);
  run_a_while(first);
  CHECK(second.progress().state == JobState::Queued);
  second.cancel();
  CHECK(second.wait() == JobState::Cancelled && !first.wait_for(0s));
  first.cancel();
  CHECK(first.progress().state == JobState::Cancelled && first.wait() == JobState::Cancelled);
  CHECK(third.wait() == JobState::Finished && f.read()[0] == 7 && f.read()[kThreads] > 0);
  third.cancel();
  CHECK(third.wait() == JobState::Finished);

  CUDA(cudaDeviceSynchronize());
  churn<<<1, kThreads>>>(f.values, 10);
  Job again = launch(churn, brief(), f.values, rounds);
  finishes_sliced(again);
  CHECK(f.read()[0] == scramble(scramble(7, 10), rounds) && cudaGetLastError() == cudaSuccess);
}

void callbacks(Fixture& f) {
  std::atomic<int> calls = 0;
  std::atomic<bool> finished = false;
  Job job = f.endless(paused());
  job.on_progress(
      [&](const Progress& progress) {
        const auto counts = f.read_counts();
        CHECK(!finished && progress.slices == static_cast<unsigned>(++calls) && counts[0] > 0);
        CUDA(cudaDeviceSynchronize());
        CHECK(f.read() == counts && job.progress().slices == progress.slices);
        THROWS(LONGHAUL_ERROR_INVALID, "cannot wait", job.wait());
        if (calls == 5) f.raise_flag();
        finished = progress.state == JobState::Finished;
      },
      0s);
  job.resume();
  while (!finished) std::this_thread::sleep_for(100us);  // Nobody need wait for it.
  finishes_sliced(job);
  job.on_progress([&](const Progress& progress) { finished = progress.state != JobState::Finished; });
  CHECK(job.wait() == JobState::Finished && !finished && calls > 5);

  // The estimates, and a cancel from within.
  job = launch(churn, paused(), f.values, 1U << 31);
  job.on_progress([&](const Progress& progress) { progress.remaining > 0s ? job.cancel() : void(); }, 0s);
  job.resume();
  CHECK(job.wait() == JobState::Cancelled && job.progress().fraction > 0 && job.progress().fraction < 1);
}

void throwing(Fixture& f) {
  struct Thrown {};
  Job job = f.endless();
  Job behind = launch(churn, brief(), f.values, 1);
  job.on_progress([](const Progress&) { throw Thrown(); });
  Job moved = std::move(job);
  THROWS(LONGHAUL_ERROR_INTERRUPTED, "work before it", behind.wait());
  for (int i = 0; i < 2; ++i) {
    try {
      moved.wait();
      CHECK(false);
    } catch (const Thrown&) {
    }
  }
  CHECK(moved.progress().state == JobState::Cancelled && f.read_counts()[0] > 0);
  THROWS(LONGHAUL_ERROR_INVALID, "there is no job", job.wait());
}

void lifetimes(Fixture& f) {
  launch(churn, brief(), f.values, rounds);
  CHECK(f.read()[0] == scramble(0, rounds));
  f.endless().pause();
  try {
    Job job = f.endless();
    run_a_while(job);
    throw 0;
  } catch (int) {
  }
  const auto counts = f.read_counts();
  launch(set_when, brief(), f.flag, 0, nullptr);
  CHECK(f.read() == counts);
}

void ordering(Fixture& f) {
  // Loading code may wait for a kernel that is running.
  launch(churn, brief(f.stream), f.values, 0);
  for (cudaStream_t stream : {f.stream, cudaStreamLegacy, cudaStreamPerThread}) {
    *f.flag = 0;
    set_when<<<1, kThreads, 0, stream>>>(f.values, 9, f.flag);
    Job first = launch(churn, brief(stream), f.values, rounds);
    Job second = launch(churn, brief(stream), f.values, 3);
    CHECK(!second.wait_for(2ms) && first.progress().state == JobState::Queued);
    f.raise_flag();
    CHECK(second.wait() == JobState::Finished && f.read()[0] == scramble(scramble(9, rounds), 3));
    finishes_sliced(first);
  }
}

// Later work does not wait for the job, the stream may go, and a job of another stream may be what ends it.
void unordered(Fixture& f) {
  LaunchConfig config = brief(f.stream);
  config.unordered = true;
  Job job = f.endless(config);
  CUDA(cudaDeviceSynchronize());
  // While it is paused, calls pass an ordered job behind it too.
  Job behind = launch(churn, brief(f.stream), f.values, 1);
  job.pause();
  CUDA(cudaDeviceSynchronize());
  behind.cancel();
  job.resume();
  CUDA(cudaMemsetAsync(f.flag + 1, 0, sizeof *f.flag, f.stream));
  CUDA(cudaStreamSynchronize(f.stream));
  CUDA(cudaStreamDestroy(f.stream));
  run_a_while(job);
  CUDA(cudaStreamCreate(&f.stream));
  launch(set_when, brief(f.stream), f.flag, 1, nullptr);
  finishes_sliced(job);
}

// Each of these calls returns only when the job before it has finished.
void waiting(Fixture& f) {
  cudaStream_t blocking = nullptr;
  cudaEvent_t event = nullptr;
  void* spare = nullptr;
  CUDA(cudaStreamCreate(&blocking));
  CUDA(cudaEventCreate(&event));
  CUDA(cudaMalloc(&spare, 1));
  const auto waits = [&](cudaStream_t stream, const std::function<void()>& call) {
    Job job = launch(churn, brief(stream), f.values, rounds / 4);
    call();
    CHECK(job.progress().state == JobState::Finished && job.progress().slices > 1);
  };
  waits(f.stream, [] { CUDA(cudaDeviceSynchronize()); });
  waits(nullptr, [&] { f.read(); });
  waits(cudaStreamPerThread, [&] { f.read(); });
  waits(f.stream, [&] { CUDA(cudaFree(spare)); });
  waits(f.stream, [&] { CUDA(cudaStreamSynchronize(f.stream)); });
  waits(f.stream, [&] {
    CUDA(cudaEventRecord(event, f.stream));
    CUDA(cudaEventSynchronize(event));
  });
  waits(blocking, [&] { launch(churn, brief(), f.values, 0).wait(); });

  const unsigned start = f.read()[0];
  Job job = launch(churn, brief(blocking), f.values, rounds / 4);
  churn<<<1, kThreads, 0, blocking>>>(f.values, 3);
  CUDA(cudaStreamDestroy(blocking));
  CHECK(f.read()[0] == scramble(scramble(start, rounds / 4), 3));
}

// Reading partial results passes all that is held behind the job, which stays held.
void passing(Fixture& f) {
  cudaEvent_t event = nullptr;
  CUDA(cudaEventCreate(&event));
  unsigned* later = nullptr;
  CUDA(cudaHostAlloc(&later, sizeof *later, cudaHostAllocMapped));
  *later = 0;
  set_when<<<1, 1>>>(later, 0, nullptr);
  Job job = f.endless(brief(f.stream));
  CUDA(cudaEventRecord(event, f.stream));
  CUDA(cudaStreamWaitEvent(nullptr, event));
  set_when<<<1, 1>>>(later, 5, nullptr);
  const auto read_partial = [&] {
    CUDA(cudaDeviceSynchronize());
    CHECK(f.read_counts()[0] > 0 && *later == 0);
  };
  run_a_while(job);
  CHECK(cudaStreamQuery(f.stream) == cudaErrorNotReady);
  job.pause();
  read_partial();
  // A job that is launched meanwhile stays behind, and releasing it does not wait.
  launch(churn, brief(f.stream), f.values + kThreads, 1);
  read_partial();

  // This thread's copy waits while the callback's do not.
  std::atomic<int> calls = 0;
  job.on_progress(
      [&](const Progress&) {
        read_partial();
        if (++calls == 3) f.raise_flag();
      },
      0s);
  job.resume();
  const auto counts = f.read();
  CHECK(calls > 3 && *later == 5);
  CUDA(cudaDeviceSynchronize());
  CHECK(f.read()[kThreads] == scramble(counts[0], 1));
}

// Neither of two callbacks waits for the other's job. On some devices, each also keeps the other job from
// running while it reads managed memory.
void two_callbacks(Fixture& f) {
  unsigned* managed = nullptr;
  CUDA(cudaMallocManaged(&managed, 4 * kThreads * sizeof *managed));
  std::atomic<int> calls[2] = {};
  Job jobs[2];
  for (int i : {0, 1}) {
    volatile unsigned* counts = managed + 2 * kThreads * i;
    jobs[i] = launch(count_until, paused(i == 0 ? f.stream : nullptr), counts, f.flag);
    jobs[i].on_progress(
        [&, i, counts](const Progress&) {
          CHECK(counts[0] > 0 && counts[0] == counts[kThreads]);
          CUDA(cudaDeviceSynchronize());
          if (++calls[i] >= 10 && calls[1 - i] >= 10) f.raise_flag();
        },
        0s);
  }
  for (Job& job : jobs) job.resume();
  for (Job& job : jobs) finishes_sliced(job);

  // Memory that is attached to the job's stream follows its slices.
  CUDA(cudaStreamAttachMemAsync(f.stream, managed));
  *f.flag = 0;
  Job job = launch(count_until, brief(f.stream), managed, f.flag);
  run_a_while(job);
  job.pause();
  const unsigned partial = std::exchange(managed[0], 0);
  CHECK(partial == managed[kThreads]);
  job.resume();
  run_a_while(job);
  job.cancel();
  CHECK(managed[0] > partial);
}

// Where a callback keeps other threads' jobs from running, it waits only for the jobs that it has launched.
void later_jobs(Fixture& f) {
  std::atomic<int> step = 0;
  const auto await = [&](int wanted) {
    for (int naps = 0; step < wanted; std::this_thread::sleep_for(1ms)) CHECK(++naps < 100'000);
  };
  Job first = f.endless(paused());
  first.on_progress([&](const Progress&) {
    if (step > 0) return;
    step = 1;
    await(2);
    cudaStream_t stream = nullptr;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    Job own = launch(churn, brief(stream), f.values, rounds);
    CUDA(cudaDeviceSynchronize());
    CHECK(own.progress().state == JobState::Finished);
    f.raise_flag();
  });
  first.resume();
  until(first, [&] { return step == 1; });
  Job later = launch(churn, brief(f.stream), f.values + kThreads, rounds);
  step = 2;
  finishes_sliced(later);
  CHECK(first.wait() == JobState::Finished);
}

// A job keeps its constants while another job, and a plain launch, of the same kernel use other values.
void constants(Fixture& f) {
  const auto set_steps = [](unsigned value) {
    const unsigned both[] = {value, value};
    CUDA(cudaMemcpyToSymbol(steps, both, sizeof both));
    CUDA(cudaDeviceSynchronize());
  };
  set_steps(1);
  Job first = launch(count_strangers, brief(f.stream, 1), f.values, 1, f.flag);
  run_a_while(first);
  first.pause();
  set_steps(2);
  f.flag[1] = 1;
  count_strangers<<<1, 1>>>(f.values + 1, 2, f.flag + 1);
  Job second = launch(count_strangers, brief(nullptr, 1), f.values + 2, 2, f.flag);
  first.resume();
  run_a_while(second);
  run_a_while(first);
  f.raise_flag();
  finishes_sliced(first);
  finishes_sliced(second);
  CHECK(f.read() == std::vector<unsigned>(2 * kThreads));
}

// A program that waits only through CUDA learns from CUDA that its job did not finish.
void unfinished(Fixture& f) {
  Job job = f.endless();
  job.on_progress([](const Progress&) { throw 0; });
  CHECK(cudaDeviceSynchronize() != cudaSuccess && cudaGetLastError() != cudaSuccess);
  CUDA(cudaDeviceSynchronize());
}

void late(Fixture& f) { THROWS(LONGHAUL_ERROR_INVALID, "unordered", launch(churn, {1, 1}, f.values, 1)); }

void threads(Fixture& f) {
  Job job = launch(churn, paused(), f.values, rounds);
  std::vector<std::thread> all;
  for (unsigned i = 0; i < 3; ++i) {
    all.emplace_back([&, i] {
      Job own = launch(twin, brief(cudaStreamPerThread, 1), f.values + kThreads + i, rounds / 4 + i);
      while (!job.wait_for(300us)) job.pause(), job.resume();
    });
  }
  for (std::thread& thread : all) thread.join();
  finishes_sliced(job);
  const auto values = f.read();
  CHECK(values[0] == scramble(0, rounds) && values[kThreads + 2] == scramble(0, rounds / 4 + 2));
}

void mistakes(Fixture& f) {
  THROWS(LONGHAUL_ERROR_INVALID, "0x1x1 blocks", launch(churn, {0, 1}, f.values, 1));
  THROWS(LONGHAUL_ERROR_INVALID, "of 2048x1x1 threads", launch(churn, {1, 2048}, f.values, 1));
  THROWS(LONGHAUL_ERROR_INVALID, "1000000 bytes", launch(churn, {1, 1, 1000000}, f.values, 1));
  THROWS(LONGHAUL_ERROR_CUDA, "cannot load the kernel", launch(+[] {}, {1, 1}));
  cudaGraph_t graph = nullptr;
  CUDA(cudaStreamBeginCapture(f.stream, cudaStreamCaptureModeGlobal));
  THROWS(LONGHAUL_ERROR_INVALID, "captured", launch(churn, brief(f.stream), f.values, 1));
  CUDA(cudaStreamEndCapture(f.stream, &graph));

  const void* arguments[] = {&f.values, &rounds};
  uint32_t sizes[] = {sizeof f.values, 2};
  longhaul_launch_config config = {0, 0, {1, 1, 1}, {1, 1, 1}};
  longhaul_job* job = nullptr;
  const auto start = [&] { longhaul::detail::check(longhaul_launch(&config, &job)); };
  THROWS(LONGHAUL_ERROR_INVALID, "set it to its sizeof", start());
  config.size = sizeof config;
  THROWS(LONGHAUL_ERROR_INVALID, "names no function", start());
  config.host_function = reinterpret_cast<const void*>(churn);
  CUDA(cudaGetFuncBySymbol(reinterpret_cast<cudaFunction_t*>(&config.function), config.host_function));
  THROWS(LONGHAUL_ERROR_INVALID, "takes 2 arguments, not 0", start());
  config.arguments = arguments, config.argument_sizes = sizes, config.argument_count = 2;
  THROWS(LONGHAUL_ERROR_INVALID, "has 4 bytes, not 2", start());
  sizes[1] = sizeof rounds;
  start();
  CHECK(longhaul_job_release(job) == LONGHAUL_OK && f.read()[0] == scramble(0, rounds));
  CHECK(longhaul_api_version() == LONGHAUL_API_VERSION);
}

void devices(Fixture&) {
  const auto all = longhaul::devices();
  int count = 0;
  CUDA(cudaGetDeviceCount(&count));
  CHECK(static_cast<int>(all.size()) == count && longhaul::best_device() < count);
  for (const longhaul::Device& device : all) {
    cudaDeviceProp properties;
    int watchdog = 0;
    CUDA(cudaGetDeviceProperties(&properties, device.index));
    CUDA(cudaDeviceGetAttribute(&watchdog, cudaDevAttrKernelExecTimeout, device.index));
    CHECK(device.name == properties.name && device.uuid.size() == 40 && device.watchdog == (watchdog != 0));
  }
}

void fault(Fixture& f) {
  {
    Job job = launch(trap_after, paused(), rounds);
    Job next = launch(churn, brief(), f.values, 1);
    job.resume();
    THROWS(LONGHAUL_ERROR_CUDA, "trap_after(unsigned int) failed with CUDA_ERROR_", job.wait());
    THROWS(LONGHAUL_ERROR_CUDA, "CUDA_ERROR_", next.wait());
    CHECK(job.progress().state == JobState::Failed && job.progress().suspensions > 0);
    THROWS(LONGHAUL_ERROR_CUDA, "", launch(churn, brief(), f.values, 1));
  }
}

// Nothing of the old context may be used in the new one, whose waiters sleep.
void reset(Fixture& f) {
  twins(f);
  CUDA(cudaDeviceReset());
  CUDA(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  for (auto body : {variables, twins, pausing, cancelling}) body(f = Fixture());
}

void signals(Fixture& f) {
  static volatile std::sig_atomic_t seen;
  const auto handler = +[](int) { seen = 1; };
  std::signal(SIGINT, handler);
  Job job = f.endless();
  run_a_while(job);
  CHECK(std::signal(SIGINT, handler) == handler && std::raise(SIGINT) == 0 && seen);
  run_a_while(job);
  job.cancel();
  std::signal(SIGINT, SIG_DFL);
}

// With LONGHAUL_SLICE=1ms, and no hooks.
void messages(Fixture& f) {
  static std::atomic<int> lines;
  longhaul_on_message([](const char* line, void*) { lines += std::strstr(line, "is not sliced") ? 1 : 0; },
                      nullptr);
  CHECK(longhaul::slice_length() == 1ms);
  const LaunchConfig config = brief(nullptr, 1);
  Job job;
  launch_part1(&job, &config, f.values, 4 * rounds);
  CHECK(job.wait() == JobState::Finished && lines == 1);
}

// Under --timeout.
void interrupted(Fixture& f) {
  Job job = f.endless(paused());
  Job next = launch(churn, brief(), f.values, 1);
  job.resume();
  THROWS(LONGHAUL_ERROR_INTERRUPTED, "--timeout", job.wait());
  THROWS(LONGHAUL_ERROR_INTERRUPTED, "did not start", next.wait());
  CHECK(launch(set_when, brief(), f.values, 7, nullptr).wait() == JobState::Finished && f.read()[0] == 7);
}

// No use of the library.
void plain(Fixture& f) {
  churn<<<1, kThreads>>>(f.values, 2 * rounds);
  CHECK(f.read()[0] == scramble(0, 2 * rounds));
}

// The program ends with a job under way.
void leaving(Fixture& f) { run_a_while(*new Job(f.endless())); }

}  // namespace

// An extended lambda's host form is larger than its device form.
void lambda(Fixture& f) {
  unsigned* out = f.values;
  const unsigned count = rounds;
  const auto body = [=] __host__ __device__ { *out = scramble(2, count); };
  Job job = launch(apply<std::remove_const_t<decltype(body)>>, brief(nullptr, 1), body);
  finishes_sliced(job);
  CHECK(f.read()[0] == scramble(2, rounds));
}

int main(int argc, char** argv) try {
  const auto all = longhaul::devices();
  if (all.empty()) {
    THROWS(LONGHAUL_ERROR_NO_DEVICE, "no usable GPU", longhaul::best_device());
    THROWS(LONGHAUL_ERROR_NO_DEVICE, "", launch(greet, {1, 1}));
    return std::puts("no device"), 0;
  }
  if (argc == 1) {
    for (const longhaul::Device& device : all) {
      std::printf("%s, watchdog %d, display %d\n", device.uuid.c_str(), *device.watchdog,
                  device.display == true);
    }
    return std::printf("best %d\n", longhaul::best_device()), 0;
  }
  rounds = all[0].name == "longhaul CPU device" ? 40'000 : 1'000'000;
  hooked = !std::getenv("START_CUDA_EARLY");
  folder = std::string(argv[0], std::strrchr(argv[0], '/'));
#define CASE(name) std::pair(#name, name)
  for (int i = 1; i < argc; ++i) {
    void (*found)(Fixture&) = nullptr;
    for (const auto& [name, body] :
         {CASE(variables), CASE(shapes),     CASE(lambda),    CASE(twins),       CASE(library),
          CASE(pausing),   CASE(cancelling), CASE(callbacks), CASE(throwing),    CASE(lifetimes),
          CASE(ordering),  CASE(threads),    CASE(mistakes),  CASE(devices),     CASE(fault),
          CASE(reset),     CASE(signals),    CASE(messages),  CASE(interrupted), CASE(plain),
          CASE(leaving),   CASE(unordered),  CASE(waiting),   CASE(passing),     CASE(two_callbacks),
          CASE(constants), CASE(unfinished), CASE(late),      CASE(later_jobs)}) {
      if (std::strcmp(name, argv[i]) == 0) found = body;
    }
    CHECK(found);
    Fixture fixture;
    found(fixture);
    std::printf("ok %s\n", argv[i]);
    std::fflush(stdout);
  }
  std::puts("all ok");
} catch (const longhaul::Exception& error) {
  std::printf("FAILED with status %d: %s\n", error.status(), error.what());
  return 1;
}
