// The cases of graphs that longhaul cannot take apart, and so launches whole.
#pragma once

#include "bench.h"

namespace calls {

// Its graph copies the first word of the bench's memory to the second, and fills the third.
struct WholeGraph {
  explicit WholeGraph(const Bench& of) : bench(of) {
    // longhaul loses track of a graph with two last nodes, if it is updated first whole and then by node.
    OK(cuGraphInstantiate(&executable, make_graph(&fill), 0));
    CUgraphNode unused = nullptr;
    CUgraphExecUpdateResultInfo info;
    OK(cuGraphExecUpdate(executable, make_graph(&unused), &info));
    set_fill(2, 1);
  }

  CUgraph make_graph(CUgraphNode* fill_node) const {
    const CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                .srcDevice = bench.memory,
                                .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                .dstDevice = bench.memory + 4,
                                .WidthInBytes = 4,
                                .Height = 1,
                                .Depth = 1};
    const CUDA_MEMSET_NODE_PARAMS zero = {bench.memory + 8, 4, 0, 4, 1, 1};
    CUgraph graph = nullptr;
    CUgraphNode node = nullptr;
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddMemcpyNode(&node, graph, nullptr, 0, &copy, bench.context));
    OK(cuGraphAddMemsetNode(fill_node, graph, nullptr, 0, &zero, bench.context));
    return graph;
  }

  void set_fill(std::size_t word, Word value) const {
    const CUDA_MEMSET_NODE_PARAMS parameters = {bench.memory + (word * sizeof(Word)), 4, value, 4, 1, 1};
    OK(cuGraphExecMemsetNodeSetParams(executable, fill, &parameters, bench.context));
  }

  const Bench& bench;
  CUgraphExec executable = nullptr;
  CUgraphNode fill = nullptr;
};

inline void whole_graph_destroyed(Bench& bench) {
  const WholeGraph graph(bench);
  bench.behind_kernel([&] {
    OK(cuMemsetD32Async(bench.memory, 31, 1, bench.stream));
    OK(cuGraphUpload(graph.executable, bench.stream));
    OK(cuGraphLaunch(graph.executable, bench.stream));
    OK(cuGraphExecDestroy(graph.executable));
  });
  REQUIRE(read(bench.memory, 3) == Words({31, 31, 1}));
}

// The update has to wait for the held launch, so another thread releases the kernel.
inline void whole_graph_updated(Bench& bench) {
  const WholeGraph graph(bench);
  OK(cuMemsetD32(bench.memory, 0, 4));
  bench.start();
  OK(cuGraphLaunch(graph.executable, bench.stream));
  const std::jthread release([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    bench.signals->released = 1;
  });
  graph.set_fill(3, 2);
  OK(cuGraphLaunch(graph.executable, bench.stream));
  REQUIRE(read(bench.memory, 4) == Words({0, 0, 1, 2}));
}

inline void graph_that_allocates(Bench& bench) {
  CUdeviceptr address = 0;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  OK(cuStreamBeginCapture(bench.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(cuMemAllocAsync(&address, 64, bench.stream));
  OK(cuMemsetD32Async(address, 32, 1, bench.stream));
  OK(cuMemcpyDtoDAsync(bench.memory, address, 4, bench.stream));
  OK(cuStreamEndCapture(bench.stream, &graph));
  OK(cuGraphInstantiate(&executable, graph, 0));
  bench.behind_kernel([&] {
    OK(cuGraphLaunch(executable, bench.stream));
    OK(cuMemFreeAsync(address, bench.stream));
    OK(cuGraphExecDestroy(executable));
  });
  REQUIRE(read(bench.memory, 1)[0] == 32);
}

}  // namespace calls
