// A simulation with the habits of real ones. Usage: simulation STEPS ROUNDS CUBIN LOG
//
// Each step sends the device a key from the clock and the system's entropy, which cancels out. It then runs a
// kernel that has no PTX and one on managed and mapped memory, reads a frame from a memory pool, and appends
// a row to two logs.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/random.h>
#include <sys/time.h>

#include <fstream>
#include <random>
#include <string>

#include "workload.cuh"

#define DRIVER(call, ...)              \
  CUDA_CHECK(static_cast<cudaError_t>( \
      reinterpret_cast<decltype(&call)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), #call))(__VA_ARGS__)))

constexpr int kThreads = 32;
constexpr size_t kFrameBytes = 300'000;

__global__ void advance(uint32_t* words, const uint32_t* copied_key, uint32_t key, int rounds) {
  uint32_t x = words[threadIdx.x] ^ *copied_key ^ key;
  for (int i = 0; i < rounds; ++i) x = mix(x ^ i);
  words[threadIdx.x] = x;
}

__global__ void exchange(uint32_t* words, uint32_t* managed, uint32_t* mapped) {
  managed[threadIdx.x] += words[threadIdx.x];
  mapped[threadIdx.x] ^= managed[threadIdx.x];
  words[threadIdx.x] += mapped[threadIdx.x] >> 1;
}

uint32_t draw_key() {
  uint32_t drawn[2] = {};
  timeval now;
  gettimeofday(&now, nullptr);
  FILE* entropy = std::fopen("/dev/urandom", "rb");
  if (getrandom(&drawn[0], 4, 0) != 4 || std::fread(&drawn[1], 4, 1, entropy) != 1) std::exit(2);
  std::fclose(entropy);
  const auto exact = std::chrono::system_clock::now().time_since_epoch().count();
  return std::time(nullptr) + now.tv_usec + exact + std::random_device()() + drawn[0] + drawn[1];
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const uint32_t early_key = draw_key();
  DeviceBuffer<uint32_t> words(random_values<uint32_t>(kThreads, 1));
  DeviceBuffer<uint32_t> copied_key(std::vector<uint32_t>{early_key});
  CUmodule module;
  CUfunction blend;
  CUdeviceptr tally, weight, frame;
  CUmemoryPool pool;
  CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED};
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  DRIVER(cuModuleLoad, &module, argv[3]);
  DRIVER(cuModuleGetFunction, &blend, module, "blend");
  DRIVER(cuModuleGetGlobal_v2, &tally, nullptr, module, "tally");
  DRIVER(cuModuleGetGlobal_v2, &weight, nullptr, module, "weight");
  DRIVER(cuMemPoolCreate, &pool, &properties);
  DRIVER(cuMemAllocFromPoolAsync, &frame, kFrameBytes, pool, nullptr);
  CUDA_CHECK(cudaMemset(reinterpret_cast<void*>(frame), 0, kFrameBytes));

  uint32_t *managed, *mapped;
  CUDA_CHECK(cudaMallocManaged(&managed, words.bytes()));
  CUDA_CHECK(cudaMallocHost(&mapped, words.bytes()));
  CUDA_CHECK(cudaMemset(managed, 1, words.bytes()));
  CUDA_CHECK(cudaMemcpy(mapped, words.data(), words.bytes(), cudaMemcpyDeviceToHost));

  std::ofstream kept_open(std::string(argv[4]) + ".kept", std::ios::app);
  std::vector<char> image(kFrameBytes);
  for (uint32_t step = 0; step < std::stoul(argv[1]); ++step) {
    const uint32_t key = draw_key();
    CUDA_CHECK(cudaMemcpy(copied_key.data(), &key, sizeof key, cudaMemcpyHostToDevice));
    advance<<<1, kThreads>>>(words.data(), copied_key.data(), key, std::atoi(argv[2]));
    const uint32_t odd = 2 * step + 1;
    if (step % 3 == 1) DRIVER(cuMemcpyHtoD_v2, weight, &odd, sizeof odd);
    uint32_t* pointer = words.data();
    CUdeviceptr more = tally + 4;
    void* arguments[] = {&pointer, &more};
    DRIVER(cuLaunchKernel, blend, 1, 1, 1, kThreads, 1, 1, 0, nullptr, arguments, nullptr);
    exchange<<<1, kThreads>>>(pointer, managed, mapped);
    DRIVER(cuMemcpyDtoD_v2, frame + step % 1000 * 128, reinterpret_cast<CUdeviceptr>(pointer), words.bytes());
    DRIVER(cuMemcpyDtoH_v2, image.data(), frame, image.size());

    const uint32_t seen = digest(image.data(), image.size());
    managed[step % kThreads] += mapped[seen % kThreads] + managed[seen % 7];
    FILE* log = std::fopen(argv[4], "a");
    if (std::ftell(log) == 0) std::fputs("step,digest\n", log);
    std::fprintf(log, "%u,%08x\n", step, seen);
    std::fclose(log);
    kept_open << step << ' ' << std::string(seen % 3000, '.') << '\n';
  }
  uint32_t totals[4];
  DRIVER(cuMemcpyDtoH_v2, totals, tally, sizeof totals);
  print_digest("tally", digest(totals, sizeof totals));
  print_digest("words", digest(words));
}
