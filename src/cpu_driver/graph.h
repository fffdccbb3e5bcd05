#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "cpu_driver/scheduler.h"
#include "cpu_driver/work.h"

namespace longhaul::cpu_driver {

struct Graph;

struct GraphNode {
  const Graph* graph = nullptr;
  Work work;
  std::vector<CUgraphNode> dependencies;
  std::vector<void*> parameter_pointers;  // What cuGraphKernelNodeGetParams lends out.
};

struct Graph {
  std::vector<std::shared_ptr<GraphNode>> nodes;  // In the order they were added.
};

struct GraphExec {
  struct Step {
    CUgraphNode node = nullptr;
    Work work;
    std::vector<std::size_t> after;  // Earlier steps.
  };

  std::vector<Step> steps;
  TaskPtr last_launch;
};

CUgraphNode add_node(Graph& graph, std::span<const CUgraphNode> dependencies, Work work);
void destroy_graph(Graph& graph);

KernelCall make_kernel_call(const CUDA_KERNEL_NODE_PARAMS* node);
// A cooperative call stays one.
void replace_kernel_call(KernelCall& call, const CUDA_KERNEL_NODE_PARAMS* node);

}  // namespace longhaul::cpu_driver
