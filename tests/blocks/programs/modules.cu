// What a kernel shares with the rest of its module: variables, functions and the driver's services.
#include <cassert>
#include <new>

#include "cases.cuh"

__device__ uint32_t device_words[64];
static __device__ uint32_t static_sum = 17;
__device__ uint32_t* pointer_to_words = &device_words[32];

__global__ void device_variables(Recorder recorder) {
  if (threadIdx.x == 0) {
    atomicAdd(&static_sum, place());
    atomicAdd(&pointer_to_words[blockIdx.x % 32], place());
  }
  recorder.record(device_words[place() % 32]);
}

void run_device_variables() {
  std::vector<uint32_t> words = random_values<uint32_t>(65, 1);
  CUDA_CHECK(cudaMemcpyToSymbol(device_words, words.data(), sizeof device_words));
  run_waves(device_variables);
  CUDA_CHECK(cudaMemcpyFromSymbol(words.data(), device_words, sizeof device_words));
  CUDA_CHECK(cudaMemcpyFromSymbol(&words.back(), static_sum, sizeof static_sum));
  print_digest("variables", digest(words.data(), words.size() * sizeof(uint32_t)));
}

__managed__ uint32_t managed_input, managed_sum;

__global__ void managed_variables(Recorder recorder) {
  if (threadIdx.x == 0) atomicAdd(&managed_sum, place());
  recorder.record(mix(place() + managed_input));
}

void run_managed_variables() {
  managed_input = 12345;
  run_waves(managed_variables);
  print_digest("sum", managed_sum);
}

__constant__ uint32_t constant_words[16];

__global__ void constant_variables(Recorder recorder) {
  recorder.record(mix(constant_words[place() % 16] + constant_words[3]));
}

// The host does not wait between the launches, so each must see the values of its own place in the stream.
void run_constant_variables() {
  constexpr unsigned kLaunches = 3;
  const DeviceBuffer<uint32_t> values(random_values<uint32_t>(16 * kLaunches, 2));
  const Grid grid(constant_variables);
  for (unsigned i = 0; i < kLaunches; ++i) {
    CUDA_CHECK(cudaMemcpyToSymbolAsync(constant_words, values.data() + 16 * i, sizeof constant_words, 0,
                                       cudaMemcpyDeviceToDevice));
    constant_variables<<<grid.blocks, grid.threads>>>(grid.recorder);
  }
  grid.print(kLaunches);
}

__global__ void prints(Recorder recorder) {
  assert(blockIdx.x < gridDim.x);
  if (threadIdx.x == 0 && blockIdx.x % (gridDim.x / 5) == 0) {
    printf("%s %u of %u\n", "block", blockIdx.x, gridDim.x);
  }
  recorder.record(place());
}

__global__ void failed_assert(Recorder recorder, uint32_t failing_block) {
  assert(blockIdx.x != failing_block || threadIdx.x != 0);
  recorder.record(place());
}

void run_failed_assert() {
  run_waves(failed_assert, ~0u);
  const Grid grid(failed_assert);
  failed_assert<<<grid.blocks, grid.threads>>>(grid.recorder, grid.blocks.x - 1);
  std::printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}

__device__ __noinline__ uint32_t add_block(uint32_t x) { return mix(x + blockIdx.x); }
__device__ __noinline__ uint32_t add_grid(uint32_t x) { return mix(x + gridDim.x); }
__device__ __noinline__ uint32_t add_both(uint32_t x) { return add_block(x) ^ add_grid(x); }

using Function = uint32_t (*)(uint32_t);
__device__ Function functions[] = {add_block, add_grid, add_both};

__global__ void function_pointers(Recorder recorder, Function from_host) {
  recorder.record(from_host(functions[place() % 3](threadIdx.x)));
}

void run_function_pointers() {
  Function last = nullptr;
  CUDA_CHECK(cudaMemcpyFromSymbol(&last, functions, sizeof last, 2 * sizeof last));
  run_waves(function_pointers, last);
}

struct Shape {
  __device__ virtual uint32_t hash(uint32_t x) const { return mix(x + blockIdx.x); }
};

struct OtherShape : Shape {
  __device__ uint32_t hash(uint32_t x) const override { return mix(x * gridDim.x) + blockIdx.x; }
};

static_assert(sizeof(Shape) == sizeof(uint64_t) && sizeof(OtherShape) == sizeof(uint64_t));

__global__ void make_shapes(uint64_t* shapes) {
  new (&shapes[0]) Shape;
  new (&shapes[1]) OtherShape;
}

__global__ void virtual_calls(Recorder recorder, const uint64_t* shapes) {
  recorder.record(reinterpret_cast<const Shape*>(&shapes[place() % 2])->hash(threadIdx.x));
}

void run_virtual_calls() {
  const DeviceBuffer<uint64_t> shapes(2);
  make_shapes<<<1, 1>>>(shapes.data());
  run_waves(virtual_calls, shapes.data());
}

__device__ __noinline__ uint32_t descend(uint32_t depth, uint32_t x) {
  if (depth == 0) return x + blockIdx.x + gridDim.x;
  const uint32_t kept[] = {x, depth, x ^ depth, x * depth};
  return descend(depth - 1, kept[x % 4] + 1) * 3 + kept[depth % 4];
}

__global__ void recursion(Recorder recorder) { recorder.record(descend(blockIdx.x % 5, place())); }

constexpr unsigned kSide = 64;

__global__ void textures(Recorder recorder, cudaTextureObject_t texture) {
  const float x = place() % 1024 * (kSide / 1024.0f), y = blockIdx.x % 1000 * (kSide / 1000.0f);
  recorder.record(__float_as_uint(tex2D<float>(texture, x, y)));
}

void run_textures() {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  const std::vector<float> texels = random_values<float>(kSide * kSide, 3);
  constexpr size_t kRow = kSide * sizeof(float);
  cudaResourceDesc resource{cudaResourceTypeArray};
  cudaArray_t& array = resource.res.array.array;
  CUDA_CHECK(cudaMallocArray(&array, &format, kSide, kSide));
  CUDA_CHECK(cudaMemcpy2DToArray(array, 0, 0, texels.data(), kRow, kRow, kSide, cudaMemcpyHostToDevice));
  cudaTextureDesc description{};
  description.filterMode = cudaFilterModeLinear;
  cudaTextureObject_t texture = 0;
  CUDA_CHECK(cudaCreateTextureObject(&texture, &resource, &description, nullptr));
  run_waves(textures, texture);
}

int main(int argc, char** argv) {
  return run_cases(argc, argv,
                   {{"device_variables", run_device_variables},
                    {"managed_variables", run_managed_variables},
                    {"constant_variables", run_constant_variables},
                    {"prints", [] { run_waves(prints); }},
                    {"failed_assert", run_failed_assert},
                    {"function_pointers", run_function_pointers},
                    {"virtual_calls", run_virtual_calls},
                    {"recursion", [] { run_waves(recursion); }},
                    {"textures", run_textures}});
}
