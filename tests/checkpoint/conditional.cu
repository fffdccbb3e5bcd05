// A kernel in the body of a conditional node reads a variable that the host has set. Needs a GPU.
#include "workload.cuh"

__device__ int level = 1;

__global__ void show() { printf("level %d\n", level); }

int main() {
  const int two = 2;
  CUDA_CHECK(cudaMemcpyToSymbol(level, &two, sizeof two));
  cudaGraph_t graph;
  CUDA_CHECK(cudaGraphCreate(&graph, 0));
  cudaGraphNodeParams branch = {cudaGraphNodeTypeConditional};
  branch.conditional.type = cudaGraphCondTypeIf;
  branch.conditional.size = 1;
  CUDA_CHECK(
      cudaGraphConditionalHandleCreate(&branch.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  cudaGraphNode_t node;
  CUDA_CHECK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &branch));
  const cudaKernelNodeParams body = {reinterpret_cast<void*>(show), 1, 1};
  CUDA_CHECK(cudaGraphAddKernelNode(&node, branch.conditional.phGraph_out[0], nullptr, 0, &body));
  cudaGraphExec_t executable;
  CUDA_CHECK(cudaGraphInstantiate(&executable, graph));
  CUDA_CHECK(cudaGraphLaunch(executable, nullptr));
  CUDA_CHECK(cudaDeviceSynchronize());
}
