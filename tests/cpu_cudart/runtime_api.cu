// Checks one part of the runtime API, named by its argument, and prints "ok". Built with per-thread default
// streams, since the workloads cover the legacy one.
#include <cuda_runtime.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <thread>

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define OK(call) REQUIRE((call) == cudaSuccess)

void require(bool holds, const char* text, int line) {
  if (holds) return;
  std::printf("line %d: %s (last error: %s)\n", line, text, cudaGetErrorName(cudaGetLastError()));
  std::exit(1);
}

__device__ int table[4] = {1, 2, 3, 4};
__constant__ int factor;
__managed__ int shared_total = 5;

__global__ void append(int* number, int digit) { *number = *number * 10 + digit; }
__global__ void scale() { atomicAdd(&shared_total, table[threadIdx.x] *= factor); }
__global__ void await(volatile int* flag) {
  while (*flag == 0) continue;
}
__global__ void insist(int value) { assert(value == 1); }
__global__ void sample(float* out, cudaTextureObject_t texture) { *out = tex2D<float>(texture, 1.5f, 1.5f); }

int* managed_zero() {
  int* number;
  OK(cudaMallocManaged(&number, sizeof(int)));
  *number = 0;
  return number;
}

void device() {
  cudaDeviceProp properties;
  OK(cudaGetDeviceProperties(&properties, 0));
  REQUIRE(properties.major == 9 && properties.warpSize == 32 && properties.maxThreadsDim[2] == 64);
  REQUIRE(cudaSetDevice(1) == cudaErrorInvalidDevice);
  int grid = 0, block = 0;
  OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, append));
  REQUIRE(block == 1024 && grid == 2 * properties.multiProcessorCount);
}

void variables() {
  const int two = 2;
  int last = 0;
  REQUIRE(shared_total == 5);
  OK(cudaMemcpyToSymbol(factor, &two, sizeof two));
  scale<<<1, 4>>>();
  OK(cudaMemcpyFromSymbol(&last, table, sizeof last, 12));
  REQUIRE(last == 8 && shared_total == 25);
  REQUIRE(cudaMemcpyFromSymbol(&last, table, sizeof last, 13) == cudaErrorInvalidValue);
  REQUIRE(cudaMemcpyFromSymbol(&last, two, sizeof last) == cudaErrorInvalidSymbol);
  OK(cudaDeviceReset());
  OK(cudaMemcpyFromSymbol(&last, table, sizeof last, 12));
  REQUIRE(last == 4 && shared_total == 5);
}

void memory() {
  float rows[2][2] = {{1, 2}, {3, 4}}, back[2][2] = {};
  float* pitched;
  size_t pitch;
  OK(cudaMallocPitch(&pitched, &pitch, 8, 2));
  OK(cudaMemcpy2D(pitched, pitch, rows, 8, 8, 2, cudaMemcpyHostToDevice));
  OK(cudaMemset2D(pitched, pitch, 0, 4, 2));
  OK(cudaMemcpy2D(back, 8, pitched, pitch, 8, 2, cudaMemcpyDefault));
  REQUIRE(back[0][0] == 0 && back[0][1] == 2 && back[1][0] == 0 && back[1][1] == 4);

  cudaResourceDesc resource = {cudaResourceTypePitch2D};
  resource.res.pitch2D = {pitched, cudaCreateChannelDesc<float>(), 2, 2, pitch};
  const cudaTextureDesc sampling = {};
  cudaTextureObject_t texture;
  float* pinned;
  OK(cudaMallocHost(&pinned, sizeof(float)));
  OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  sample<<<1, 1>>>(pinned, texture);
  OK(cudaDeviceSynchronize());
  REQUIRE(*pinned == 4);

  const auto type_of = [](const void* pointer) {
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes.type;
  };
  REQUIRE(type_of(pitched + 1) == cudaMemoryTypeDevice && type_of(pinned) == cudaMemoryTypeHost);
  REQUIRE(type_of(managed_zero()) == cudaMemoryTypeManaged && type_of(rows) == cudaMemoryTypeUnregistered);
  OK(cudaMalloc(&pitched, 0));
  REQUIRE(pitched == nullptr);
}

void launches() {
  int* number = managed_zero();
  append<<<1, 1025>>>(number, 9);
  REQUIRE(cudaPeekAtLastError() == cudaErrorInvalidConfiguration);
  REQUIRE(std::strcmp(cudaGetErrorString(cudaGetLastError()), "invalid configuration argument") == 0);
  OK(cudaGetLastError());
  REQUIRE(cudaLaunchKernel(static_cast<const void*>(number), 1, 1, nullptr) ==
          cudaErrorInvalidDeviceFunction);

  append<<<1, 1>>>((append<<<1, 1>>>(number, 1), number), 2);
  const cudaLaunchConfig_t config = {1, 1};
  OK(cudaLaunchKernelEx(&config, append, number, 3));
  OK(cudaStreamSynchronize(nullptr));
  REQUIRE(*number == 123);
}

// On the legacy stream the second kernel would wait for the first for ever.
void default_streams() {
  int* flag = managed_zero();
  await<<<1, 1>>>(flag);
  REQUIRE(cudaStreamQuery(nullptr) == cudaErrorNotReady);
  OK(cudaGetLastError());
  std::thread([flag] { append<<<1, 1>>>(flag, 1); }).join();
  OK(cudaDeviceSynchronize());
}

void graphs() {
  int* number = managed_zero();
  int digit = 2, result = 0;
  cudaGraph_t graph;
  OK(cudaGraphCreate(&graph, 0));
  cudaGraphNode_t fill, kernel, copy, host;
  const cudaMemsetParams fill_parameters = {number, 0, 1, 4, 1, 1};
  void* arguments[] = {&number, &digit};
  const cudaKernelNodeParams kernel_parameters = {reinterpret_cast<void*>(append), 1, 1, 0, arguments};
  const cudaHostNodeParams host_parameters = {[](void* value) { ++*static_cast<int*>(value); }, &result};
  OK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &fill_parameters));
  OK(cudaGraphAddKernelNode(&kernel, graph, &fill, 1, &kernel_parameters));
  OK(cudaGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, &result, number, 4, cudaMemcpyDeviceToHost));
  OK(cudaGraphAddHostNode(&host, graph, &copy, 1, &host_parameters));
  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphLaunch(executable, nullptr));
  OK(cudaStreamSynchronize(nullptr));
  REQUIRE(result == 13);
}

void fault() {
  insist<<<1, 1>>>(2);
  REQUIRE(cudaDeviceSynchronize() == cudaErrorAssert);
  REQUIRE(cudaFree(nullptr) == cudaErrorAssert);
  OK(cudaDeviceReset());
  insist<<<1, 1>>>(1);
  OK(cudaDeviceSynchronize());
}

void unsupported() {
  cudaArray_t array;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  REQUIRE(cudaMallocArray(&array, &format, 4) == cudaErrorNotSupported);
  REQUIRE(cudaGetLastError() == cudaErrorNotSupported);
}

// The handler runs after the thread's destructors, and the kernel never ends.
void early_exit() {
  static int* flag = managed_zero();
  append<<<1, 1>>>(flag, 0);
  std::atexit([] { await<<<1, 1>>>(flag); });
}

int main(int argc, char** argv) {
  struct Part {
    const char* name;
    void (*run)();
  };
#define PART(name) \
  Part { #name, name }
  for (const Part& part : {PART(device), PART(variables), PART(memory), PART(launches), PART(default_streams),
                           PART(graphs), PART(fault), PART(unsupported), PART(early_exit)}) {
    if (argc != 2 || std::strcmp(argv[1], part.name) != 0) continue;
    part.run();
    std::puts("ok");
    return 0;
  }
  return 2;
}
