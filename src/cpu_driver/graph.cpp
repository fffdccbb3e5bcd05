// Building graphs and looking into them.
#include "cpu_driver/graph.h"

#include <algorithm>
#include <set>

#include "cpu_driver/api.h"
#include "cpu_driver/capture.h"
#include "cpu_driver/driver.h"

namespace longhaul::cpu_driver {
namespace {

CUresult add_named_node(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, std::size_t count,
                        Work work) {
  require(node != nullptr && (dependencies != nullptr || count == 0));
  return answer(node, add_node(*the_driver().graphs.at(graph), {dependencies, count}, std::move(work)));
}

// With no array, only the count is wanted. Room that is left over is filled with nulls.
CUresult answer_nodes(const std::vector<CUgraphNode>& nodes, CUgraphNode* array, std::size_t* count) {
  require(count != nullptr);
  if (array == nullptr) return answer(count, nodes.size());
  for (std::size_t i = 0; i < *count; ++i) array[i] = i < nodes.size() ? nodes[i] : nullptr;
  return answer(count, std::min(*count, nodes.size()));
}

template <class Predicate>
std::vector<CUgraphNode> nodes_where(const Graph& graph, const Predicate& wanted) {
  std::vector<CUgraphNode> nodes;
  for (const auto& node : graph.nodes) {
    if (wanted(*node)) nodes.push_back(the_driver().nodes.of(*node));
  }
  return nodes;
}

bool depends_on(const GraphNode& node, CUgraphNode other) {
  return std::ranges::find(node.dependencies, other) != node.dependencies.end();
}

// Every edge here is a full dependency, which is what zeroed edge data says.
void clear_edge_data(CUgraphEdgeData* edges, const std::size_t* count) {
  if (edges != nullptr && count != nullptr) std::fill_n(edges, *count, CUgraphEdgeData{});
}

template <class Kind>
Kind& work_of(CUgraphNode node) {
  Kind* work = std::get_if<Kind>(&the_driver().nodes.at(node)->work);
  require(work != nullptr);
  return *work;
}

}  // namespace

CUgraphNode add_node(Graph& graph, std::span<const CUgraphNode> dependencies, Work work) {
  Driver& driver = the_driver();
  for (CUgraphNode dependency : dependencies) require(driver.nodes.at(dependency)->graph == &graph);
  require(std::set(dependencies.begin(), dependencies.end()).size() == dependencies.size());
  graph.nodes.push_back(std::make_shared<GraphNode>(GraphNode{
      .graph = &graph, .work = std::move(work), .dependencies = {dependencies.begin(), dependencies.end()}}));
  return driver.nodes.add(graph.nodes.back());
}

void destroy_graph(Graph& graph) {
  Driver& driver = the_driver();
  for (const auto& node : graph.nodes) driver.nodes.remove(driver.nodes.of(*node));
  driver.graphs.remove(driver.graphs.of(graph));
}

KernelCall make_kernel_call(const CUDA_KERNEL_NODE_PARAMS* node) {
  require(node != nullptr);
  return make_kernel_call(node->func != nullptr ? node->func : reinterpret_cast<CUfunction>(node->kern),
                          {node->gridDimX, node->gridDimY, node->gridDimZ},
                          {node->blockDimX, node->blockDimY, node->blockDimZ}, node->sharedMemBytes,
                          node->kernelParams, node->extra);
}

CUresult api::cuGraphCreate(CUgraph* graph, unsigned flags) {
  require(graph != nullptr && flags == 0);
  return answer(graph, the_driver().graphs.add(std::make_shared<Graph>()));
}

CUresult api::cuGraphDestroy(CUgraph handle) {
  const std::shared_ptr<Graph> graph = the_driver().graphs.at(handle);
  for (const auto& capture : the_driver().captures)
    require(capture->graph != graph, CUDA_ERROR_ILLEGAL_STATE);
  destroy_graph(*graph);
  return CUDA_SUCCESS;
}

CUresult api::cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count) {
  return add_named_node(node, graph, after, count, Marker{});
}

CUresult api::cuGraphAddKernelNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                      size_t count, const CUDA_KERNEL_NODE_PARAMS* kernel) {
  return add_named_node(node, graph, after, count, make_kernel_call(kernel));
}

CUresult api::cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                                   const CUDA_MEMCPY3D* copy, CUcontext /*context*/) {
  require(copy != nullptr);
  return add_named_node(node, graph, after, count, make_copy(*copy));
}

CUresult api::cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                                   const CUDA_MEMSET_NODE_PARAMS* fill, CUcontext /*context*/) {
  require(fill != nullptr);
  return add_named_node(node, graph, after, count, make_fill(*fill));
}

CUresult api::cuGraphAddHostNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                                 const CUDA_HOST_NODE_PARAMS* host) {
  require(host != nullptr && host->fn != nullptr);
  return add_named_node(node, graph, after, count, HostCall{host->fn, host->userData});
}

CUresult api::cuGraphAddDependencies(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                     size_t count) {
  Driver& driver = the_driver();
  const std::shared_ptr<Graph> graph = driver.graphs.at(handle);
  require(count == 0 || (from != nullptr && to != nullptr));
  for (std::size_t i = 0; i < count; ++i) {
    const std::shared_ptr<GraphNode> later = driver.nodes.at(to[i]);
    require(later->graph == graph.get() && driver.nodes.at(from[i])->graph == graph.get());
    require(from[i] != to[i] && !depends_on(*later, from[i]));
    later->dependencies.push_back(from[i]);
  }
  return CUDA_SUCCESS;
}

// An edge that would let its end start early may always be kept as a full one.
CUresult api::cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                        const CUgraphEdgeData* /*edges*/, size_t count) {
  return api::cuGraphAddDependencies(graph, from, to, count);
}

CUresult api::cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return answer_nodes(nodes_where(*the_driver().graphs.at(graph), [](const GraphNode&) { return true; }),
                      nodes, count);
}

CUresult api::cuGraphGetRootNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  const auto is_root = [](const GraphNode& node) { return node.dependencies.empty(); };
  return answer_nodes(nodes_where(*the_driver().graphs.at(graph), is_root), nodes, count);
}

CUresult api::cuGraphGetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, size_t* count) {
  require(count != nullptr && (from == nullptr) == (to == nullptr));
  std::vector<CUgraphNode> starts, ends;
  for (const auto& node : the_driver().graphs.at(graph)->nodes) {
    starts.insert(starts.end(), node->dependencies.begin(), node->dependencies.end());
    ends.resize(starts.size(), the_driver().nodes.of(*node));
  }
  std::size_t room = *count;
  answer_nodes(starts, from, &room);
  return answer_nodes(ends, to, count);
}

CUresult api::cuGraphGetEdges_v2(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* edges,
                                 size_t* count) {
  clear_edge_data(edges, count);
  return api::cuGraphGetEdges(graph, from, to, count);
}

CUresult api::cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode* nodes, size_t* count) {
  return answer_nodes(the_driver().nodes.at(node)->dependencies, nodes, count);
}

CUresult api::cuGraphNodeGetDependencies_v2(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* edges,
                                            size_t* count) {
  clear_edge_data(edges, count);
  return api::cuGraphNodeGetDependencies(node, nodes, count);
}

CUresult api::cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  const Work& work = the_driver().nodes.at(node)->work;
  if (std::holds_alternative<KernelCall>(work)) return answer(type, CU_GRAPH_NODE_TYPE_KERNEL);
  if (std::holds_alternative<Copy>(work)) return answer(type, CU_GRAPH_NODE_TYPE_MEMCPY);
  if (std::holds_alternative<Fill>(work)) return answer(type, CU_GRAPH_NODE_TYPE_MEMSET);
  if (std::holds_alternative<HostCall>(work)) return answer(type, CU_GRAPH_NODE_TYPE_HOST);
  return answer(type, CU_GRAPH_NODE_TYPE_EMPTY);
}

CUresult api::cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* result) {
  auto& call = work_of<KernelCall>(node);
  std::vector<void*>& pointers = the_driver().nodes.at(node)->parameter_pointers;
  pointers.clear();
  for (const interpreter::KernelParameter& parameter : call.kernel->facts().parameters) {
    pointers.push_back(call.parameters.data() + parameter.offset);
  }
  return answer(
      result, CUDA_KERNEL_NODE_PARAMS{call.function, call.grid[0], call.grid[1], call.grid[2], call.block[0],
                                      call.block[1], call.block[2], call.dynamic_shared_bytes,
                                      pointers.data(), nullptr, call.library_kernel, nullptr});
}

CUresult api::cuGraphKernelNodeSetParams_v2(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* kernel) {
  replace_kernel_call(work_of<KernelCall>(node), kernel);
  return CUDA_SUCCESS;
}

void replace_kernel_call(KernelCall& call, const CUDA_KERNEL_NODE_PARAMS* node) {
  KernelCall replacement = make_kernel_call(node);
  if (call.cooperative) make_cooperative(replacement);
  call = std::move(replacement);
}

}  // namespace longhaul::cpu_driver
