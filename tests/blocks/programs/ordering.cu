// Launches that depend on earlier work, with no wait by the host between them.
#include "cases.cuh"

// The first blocks read what the last blocks of the kernel before wrote, so a start that is too early shows.
__device__ void pass_on(const Recorder& recorder, const uint32_t* input, uint32_t* output) {
  const uint32_t value = mix(__ldcg(&input[gridDim.x - 1 - blockIdx.x]) + place());
  recorder.record(value);
  if (threadIdx.x == 0) output[blockIdx.x] += value;
}

using Kernel = void (*)(Recorder, const uint32_t*, uint32_t*);

cudaStream_t new_stream() {
  cudaStream_t stream;
  CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

cudaEvent_t new_event() {
  cudaEvent_t event;
  CUDA_CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return event;
}

// Each launch reads one of two arrays, and adds to the other.
struct Relay {
  explicit Relay(Kernel kernel)
      : kernel(kernel),
        grid(kernel),
        first(random_values<uint32_t>(grid.blocks.x, 1)),
        second(grid.blocks.x) {}

  void launch(cudaStream_t stream, bool is_long, std::vector<cudaLaunchAttribute> attributes = {}) {
    const cudaLaunchConfig_t config{grid.blocks, grid.threads,      0,
                                    stream,      attributes.data(), static_cast<unsigned>(attributes.size())};
    const Recorder recorder{grid.recorder.records, is_long ? grid.recorder.block_ns : 0};
    CUDA_CHECK(cudaLaunchKernelEx(&config, kernel, recorder, input, output));
    std::swap(input, output);
    ++launches;
  }

  void print() const {
    grid.print(launches);
    print_digest("arrays", digest(first) + 3 * digest(second));
  }

  Kernel kernel;
  Grid grid;
  DeviceBuffer<uint32_t> first, second;
  uint32_t* input = first.data();
  uint32_t* output = second.data();
  unsigned launches = 0;
};

__global__ void chains(Recorder recorder, const uint32_t* input, uint32_t* output) {
  pass_on(recorder, input, output);
}

void run_chains() {
  Relay relay(chains);
  const cudaStream_t stream = new_stream();
  for (int i = 0; i < 60; ++i) {
    if (i % 3 != 0) CUDA_CHECK(cudaMemsetAsync(relay.output, i, relay.first.bytes(), stream));
    relay.launch(stream, i == 40);
    // A kernel must be known to be brief before its launches are chained.
    if (i == 10) CUDA_CHECK(cudaStreamSynchronize(stream));
  }
  relay.print();
}

__global__ void streams(Recorder recorder, const uint32_t* input, uint32_t* output) {
  pass_on(recorder, input, output);
}

void run_streams() {
  Relay relay(streams);
  const cudaStream_t one = new_stream(), other = new_stream();
  const cudaEvent_t event = new_event();
  const size_t bytes = relay.first.bytes();
  void* host = nullptr;
  CUDA_CHECK(cudaMallocHost(&host, bytes));
  relay.launch(one, true);
  CUDA_CHECK(cudaEventRecord(event, one));
  CUDA_CHECK(cudaStreamWaitEvent(other, event));
  CUDA_CHECK(cudaMemcpyAsync(relay.output, relay.input, bytes, cudaMemcpyDeviceToDevice, other));
  relay.launch(other, true);
  CUDA_CHECK(cudaMemcpyAsync(host, relay.input, bytes, cudaMemcpyDeviceToHost, other));
  CUDA_CHECK(cudaEventRecord(event, other));
  CUDA_CHECK(cudaEventSynchronize(event));
  print_digest("copy", digest(host, bytes));
  relay.print();
}

__global__ void graph(Recorder recorder, const uint32_t* input, uint32_t* output) {
  pass_on(recorder, input, output);
}

void run_graph() {
  Relay relay(graph);
  const cudaStream_t stream = new_stream();
  cudaGraph_t captured;
  cudaGraphExec_t executable;
  CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CUDA_CHECK(cudaMemsetAsync(relay.output, 7, relay.first.bytes(), stream));
  relay.launch(stream, true);
  relay.launch(stream, false);
  CUDA_CHECK(cudaStreamEndCapture(stream, &captured));
  CUDA_CHECK(cudaGraphInstantiate(&executable, captured));
  for (int i = 0; i < 2; ++i) CUDA_CHECK(cudaGraphLaunch(executable, stream));
  relay.launches *= 2;
  relay.print();
}

__global__ void programmatic_launch(Recorder recorder, const uint32_t* input, uint32_t* output) {
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
  pass_on(recorder, input, output);
}

void run_programmatic_launch() {
  Relay relay(programmatic_launch);
  const cudaStream_t stream = new_stream();
  cudaLaunchAttribute overlap{cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  for (const bool is_long : {true, false, false, true}) relay.launch(stream, is_long, {overlap});
  relay.print();
}

__global__ void programmatic_event(Recorder recorder, const uint32_t* input, uint32_t* output) {
  cudaGridDependencySynchronize();
  pass_on(recorder, input, output);
  __threadfence();
  __syncthreads();
  cudaTriggerProgrammaticLaunchCompletion();
}

// Only the event orders the second launch after the first.
void run_programmatic_event() {
  Relay relay(programmatic_event);
  const cudaStream_t one = new_stream(), other = new_stream();
  cudaLaunchAttribute signal{cudaLaunchAttributeProgrammaticEvent};
  signal.val.programmaticEvent = {new_event(), 0, 0};
  relay.launch(one, true, {signal});
  CUDA_CHECK(cudaStreamWaitEvent(other, signal.val.programmaticEvent.event));
  relay.launch(other, false);
  relay.print();
}

int main(int argc, char** argv) {
  return run_cases(argc, argv,
                   {{"chains", run_chains},
                    {"streams", run_streams},
                    {"graph", run_graph},
                    {"programmatic_launch", run_programmatic_launch},
                    {"programmatic_event", run_programmatic_event}});
}
