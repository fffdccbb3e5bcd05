// The kernels and copies inside a graph, which come through no hook of their own.
#include "check/hooks/wrappers.h"

namespace longhaul::check::hooks {
namespace {

// Returns whether the node's results can be observed.
bool note_node(const runtime::GraphNode& node, const runtime::Stream& stream) {
  if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    const auto kernel = runtime::KernelNode::read(api(), node.handle);
    if (kernel) recorder().on_launch(kernel->launch(), stream);
    return kernel.has_value();
  }
  if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE, .dstMemoryType = CU_MEMORYTYPE_DEVICE};
    if (api().cuGraphMemcpyNodeGetParams(node.handle, &copy) != CUDA_SUCCESS) return false;
    note_copy_node(copy, stream);
  }
  // Later kinds, such as a conditional node, may hold graphs of their own.
  return node.type <= CU_GRAPH_NODE_TYPE_BATCH_MEM_OP;
}

// Returns whether all of the graph's results can be observed.
bool note_nodes(CUgraphExec executable, const runtime::Stream& stream) {
  const std::shared_ptr<runtime::Graph> graph = runtime::Runtime::instance().graphs().find(executable);
  if (!graph) return false;
  const std::lock_guard lock(graph->mutex);
  if (!graph->model) return false;
  const auto nodes = graph->model->flatten(graph->disabled);
  if (!nodes) return false;
  bool is_observed = true;
  for (const runtime::GraphNode& node : *nodes) is_observed &= note_node(node, stream);
  return is_observed;
}

}  // namespace

CUresult launch_graph(const Pass& pass, NullStream null, CUgraphExec executable, CUstream handle) {
  const auto stream = running_stream(null, handle);
  if (!stream) return pass();
  if (!recorder().admits_launch()) return CUDA_ERROR_NOT_PERMITTED;
  const CUresult result = pass();
  if (result == CUDA_SUCCESS && !note_nodes(executable, *stream)) {
    recorder().journal().add_gap(
        "A CUDA graph could not be read in full, so its copies to the host, and what it wrote to managed or "
        "mapped memory, may not have been compared.");
  }
  return result;
}

}  // namespace longhaul::check::hooks
