// Programs to checkpoint, chosen by the first argument. The second is an amount of work.
#include <unistd.h>

#include <atomic>
#include <new>
#include <string>
#include <thread>

#include "workload.cuh"

constexpr int kThreads = 64;

struct Shape {
  __device__ virtual uint32_t turn(uint32_t x) const = 0;
};
struct Square : Shape {
  __device__ uint32_t turn(uint32_t x) const override { return x * x + 1; }
};
struct Circle : Shape {
  __device__ uint32_t turn(uint32_t x) const override { return x * 31 + 7; }
};

__device__ uint64_t shapes[2];
__device__ uint32_t counts[4] = {1, 2, 3, 4};
__device__ uint32_t* cursor = &counts[1];
__constant__ uint32_t salt = 9;

// No kernel reads its padding.
struct Padded {
  char step;
  uint32_t* words;
};

__global__ void build() {
  new (&shapes[0]) Square;
  new (&shapes[1]) Circle;
}

__global__ void stir(Padded job, uint32_t* symbol, int rounds) {
  uint32_t x = job.words[threadIdx.x];
  const char* parity = x % 2 ? "odd" : "even";
  for (int i = 0; i < rounds; ++i) {
    x = mix(reinterpret_cast<Shape*>(&shapes[x % 2])->turn(x) + salt + job.step);
    if (threadIdx.x == 0 && i == rounds / 4) printf("%s %c %5.2f%% %x\n", parity, 'c', x % 100 / 4.0, x);
  }
  atomicAdd(cursor, x);
  atomicAdd(symbol, x >> 3);
  job.words[threadIdx.x] = x;
}

__global__ void churn(uint32_t* words, int rounds) {
  uint32_t x = words[threadIdx.x];
  for (int i = 0; i < rounds; ++i) x = mix(x ^ i);
  words[threadIdx.x] = x;
}

__global__ void churn_through(uint32_t** table) { table[0][threadIdx.x] += 1; }

__global__ void fault() { __trap(); }

__global__ void use_heap(uint32_t* words) {
  auto* own = static_cast<uint32_t volatile*>(malloc(4));
  *own = 5;
  words[threadIdx.x] += *own;
  free(const_cast<uint32_t*>(own));
}

// It gives up after a minute.
__global__ void consume(volatile uint32_t* flag, uint32_t* words) {
  const auto now = [] {
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  };
  for (const uint64_t end = now() + 60'000'000'000; *flag == 0 && now() < end;) __nanosleep(500000);
  words[0] = *flag;
}

// %gridid keeps them from being sliced.
__device__ uint32_t grid_id() {
  uint64_t id;
  asm volatile("mov.u64 %0, %%gridid;" : "=l"(id));
  return id == ~0ULL;
}
__global__ void whole(uint32_t* words) { words[threadIdx.x] += 1 + grid_id(); }
__global__ void whole_with_variable(uint32_t* words) { words[threadIdx.x] += counts[0] + grid_id(); }

void CUDART_CB say_word(void* word) { std::printf("callback %x\n", *static_cast<uint32_t*>(word)); }

// What the device gives back decides what the host asks of it next.
void iterate(int rounds) {
  DeviceBuffer<uint32_t> words(random_values<uint32_t>(kThreads, 1));
  uint32_t *pinned, *symbol, seen = 0;
  cudaStream_t stream;
  CUDA_CHECK(cudaMallocHost(&pinned, words.bytes()));
  CUDA_CHECK(cudaGetSymbolAddress(reinterpret_cast<void**>(&symbol), counts));
  CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  build<<<1, 1, 0, stream>>>();
  for (int pass = 0; pass < 24; ++pass) {
    Padded job;
    std::memset(&job, getpid(), sizeof job);
    job.step = seen % 64;
    job.words = words.data();
    stir<<<1, kThreads, 0, stream>>>(job, symbol + 2, rounds);
    whole<<<1, kThreads, 0, stream>>>(words.data());

    uint32_t *rows, *scratch;
    size_t pitch;
    CUDA_CHECK(cudaMallocPitch(&rows, &pitch, 32, 8));
    CUDA_CHECK(cudaMallocAsync(&scratch, pass % 8 ? 100 * pass : (1 << 20) + 4, stream));
    CUDA_CHECK(cudaMemsetAsync(scratch, pass, 64, stream));
    CUDA_CHECK(cudaMemcpy2DAsync(rows, pitch, words.data(), 32, 32, 8, cudaMemcpyDefault, stream));
    CUDA_CHECK(cudaMemset2DAsync(rows, pitch, pass, 2, 3, stream));
    CUDA_CHECK(cudaMemcpy2DAsync(pinned, 32, rows, pitch, 32, 8, cudaMemcpyDeviceToHost, stream));
    CUDA_CHECK(cudaMemcpyAsync(words.data(), scratch, 4, cudaMemcpyDeviceToDevice, stream));
    CUDA_CHECK(cudaFreeAsync(scratch, stream));
    CUDA_CHECK(cudaLaunchHostFunc(stream, say_word, pinned + 9));
    while (cudaStreamQuery(stream) == cudaErrorNotReady) std::this_thread::yield();
    CUDA_CHECK(cudaStreamSynchronize(stream));
    CUDA_CHECK(cudaFree(rows));
    seen = digest(pinned, words.bytes());
    CUDA_CHECK(cudaMemcpyToSymbol(salt, &seen, sizeof seen));
    CUDA_CHECK(cudaDeviceSynchronize());
    std::printf("pass %d: %08x\n", pass, seen);
  }
  uint32_t totals[4];
  CUDA_CHECK(cudaMemcpyFromSymbol(totals, counts, sizeof totals));
  print_digest("counts", digest(totals, sizeof totals));
  print_digest("words", digest(words));
}

// Prints what differs from run to run, unless it is replayed.
void measure(DeviceBuffer<uint32_t>& words, int rounds) {
  cudaEvent_t marks[3];
  for (cudaEvent_t& mark : marks) CUDA_CHECK(cudaEventCreate(&mark));
  float ms;
  for (int i = 0; i < 3; ++i) {
    churn<<<1, kThreads>>>(words.data(), i < 2 ? 1 : rounds);
    CUDA_CHECK(cudaEventRecord(marks[i]));
    CUDA_CHECK(cudaEventSynchronize(marks[i]));
    CUDA_CHECK(cudaEventElapsedTime(&ms, marks[0], marks[i]));
    size_t free, total;
    CUDA_CHECK(cudaMemGetInfo(&free, &total));
    std::printf("%.6f ms %zu free\n", ms, free);
    std::fflush(stdout);
  }
}

// The work in the first stream waits for the work in the second.
void overlap(bool in_callback, DeviceBuffer<uint32_t>& words) {
  DeviceBuffer<uint32_t> flag(std::vector<uint32_t>(1));
  static std::atomic<bool> has_returned, was_in_time;
  cudaStream_t streams[2];
  for (cudaStream_t& stream : streams) CUDA_CHECK(cudaStreamCreate(&stream));
  const auto await_return = [](void*) {
    for (int naps = 0; naps < 6000 && !has_returned; ++naps) usleep(10000);
    was_in_time = has_returned.load();
  };
  if (in_callback) CUDA_CHECK(cudaLaunchHostFunc(streams[0], await_return, nullptr));
  if (!in_callback) consume<<<1, 1, 0, streams[0]>>>(flag.data(), words.data());
  CUDA_CHECK(cudaMemsetAsync(flag.data(), 1, flag.bytes(), streams[1]));
  has_returned = true;
  CUDA_CHECK(cudaDeviceSynchronize());
  std::printf("callback in time: %d\n", was_in_time.load());
}

void use(const std::string& feature, DeviceBuffer<uint32_t>& words) {
  uint32_t* other = nullptr;
  if (feature == "managed") CUDA_CHECK(cudaMallocManaged(&other, 65 << 20));
  if (feature == "flag" || feature == "table") CUDA_CHECK(cudaMallocHost(&other, words.bytes()));
  if (other) std::fill_n(other, kThreads, 3);
  if (feature == "table") {
    std::vector<uint32_t*> table(4096);
    table[0] = other;
    churn_through<<<1, kThreads>>>(DeviceBuffer<uint32_t*>(table).data());
  } else if (feature == "flag") {
    other[0] = 0;
    consume<<<1, 1>>>(other, words.data());
    *static_cast<volatile uint32_t*>(other) = 1;
  } else if (other) {
    churn<<<1, kThreads>>>(other, 3);
  } else if (feature == "heap") {
    use_heap<<<1, kThreads>>>(words.data());
  } else if (feature == "variable") {
    whole_with_variable<<<1, kThreads>>>(words.data());
  } else if (feature == "consumer" || feature == "callback") {
    overlap(feature == "callback", words);
  } else if (feature == "graph") {
    cudaGraph_t graph;
    CUDA_CHECK(cudaGraphCreate(&graph, 0));
  } else if (feature == "address") {
    DeviceBuffer<const void*>(std::vector<const void*>{std::vector<char>(1).data()});
  } else if (feature == "stack_address") {
    DeviceBuffer<const void*>(std::vector<const void*>{&feature});
  } else if (feature == "results") {
    DeviceBuffer<char>(3 << 20).to_host();
  } else if (feature == "handover") {
    std::thread([&] { churn<<<1, kThreads>>>(words.data(), 3); }).join();
  } else if (feature == "threads" || feature == "turns") {
    std::atomic<int> turn = 0;
    std::thread rival([&] {
      cudaStream_t stream = nullptr;
      if (feature == "threads") CUDA_CHECK(cudaStreamCreate(&stream));
      churn<<<1, kThreads, 0, stream>>>(words.data(), 3);
      for (turn = 1; turn != 2;) std::this_thread::yield();
    });
    while (turn != 1) std::this_thread::yield();
    words.to_host();
    turn = 2;
    rival.join();
  }
  CUDA_CHECK(cudaDeviceSynchronize());
  if (other) print_digest("other", digest(other, words.bytes()));
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  if (std::getenv("GUEST_LEAVES")) return 0;
  const std::string name = argv[1];
  const int rounds = std::atoi(argv[2]);
  if (name == "iterate") return iterate(rounds), 0;
  if (name == "reset") {
    iterate(2);
    CUDA_CHECK(cudaDeviceReset());
    return iterate(rounds), 0;
  }
  const char* input = std::getenv("GUEST_INPUT");
  const uint32_t seed = name == "seeded" ? getpid() : input ? std::atoi(input) : 1;
  DeviceBuffer<uint32_t> words(random_values<uint32_t>(kThreads, seed));
  const DeviceBuffer<char> large(name == "large" ? 2 << 20 : 1);
  for (int i = 0; name == "poll" && i < rounds; ++i) {
    whole<<<1, 1>>>(words.data());
    CUDA_CHECK(cudaMemcpy(&argc, words.data(), sizeof argc, cudaMemcpyDeviceToHost));
  }
  if (name == "measure") return measure(words, rounds), 0;
  use(name, words);
  churn<<<1, kThreads>>>(words.data(), rounds);
  print_digest("words", digest(words));
  std::fflush(stdout);
  if (name == "idle") std::getchar();
  if (name != "faults") return 0;
  fault<<<1, 1>>>();
  cudaDeviceSynchronize();
  std::exit(0);
}
