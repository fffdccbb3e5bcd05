#include "runtime/graphs/graph_model.h"

#include <unordered_map>
#include <utility>

namespace longhaul::runtime {
namespace {

constexpr int kDeepestChildGraph = 64;

template <class Ask>
Result<std::vector<CUgraphNode>> ask_for_nodes(const driver::Driver& api, const char* call, const Ask& ask) {
  std::size_t count = 0;
  CUresult result = ask(nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (result == CUDA_SUCCESS && count > 0) result = ask(nodes.data(), &count);
  return api.check(result, call).map([&] { return std::move(nodes); });
}

// Every kind of edge is treated as a full dependency, which is a valid order for all of them.
Result<std::vector<CUgraphNode>> dependencies_of(const driver::Driver& api, CUgraphNode node) {
  return ask_for_nodes(api, "cuGraphNodeGetDependencies", [&](CUgraphNode* nodes, std::size_t* count) {
    std::vector<std::uint64_t> edges(nodes ? *count : 0);
    const CUresult result = api.node_dependencies(node, nodes, nodes ? edges.data() : nullptr, count);
    return result == CUDA_ERROR_NOT_SUPPORTED ? api.cuGraphNodeGetDependencies(node, nodes, count) : result;
  });
}

// Builds one list of nodes in which each child graph is replaced by its nodes.
class Flattener {
 public:
  Flattener(const driver::Driver& api, const std::map<CUgraphNode, CUgraph>& replaced)
      : api_(api), replaced_(replaced) {}

  // Appends `nodes` to `flat`, and makes those with no dependency depend on `before`. Returns each one's
  // index in `flat`. For a child graph, that is the index of an empty node which depends on all of the
  // child's nodes.
  Result<std::vector<std::size_t>> add(const std::vector<GraphNode>& nodes,
                                       const std::vector<std::size_t>& before, int depth) {
    if (depth > kDeepestChildGraph) return fail("child graphs are nested over {} deep", kDeepestChildGraph);
    std::vector<std::size_t> places;
    for (GraphNode node : nodes) {
      for (std::size_t& dependency : node.dependencies) dependency = places[dependency];
      if (node.dependencies.empty()) node.dependencies = before;
      if (node.type == CU_GRAPH_NODE_TYPE_GRAPH) {
        const auto inner = child_of(node.handle).and_then([&](const auto& child) {
          return add(child, node.dependencies, depth + 1);
        });
        if (!inner) return inner;
        node = {.dependencies = inner->empty() ? node.dependencies : *inner};
      }
      places.push_back(flat.size());
      flat.push_back(std::move(node));
    }
    return places;
  }

  std::vector<GraphNode> flat;

 private:
  Result<std::vector<GraphNode>> child_of(CUgraphNode node) const {
    if (const auto found = replaced_.find(node); found != replaced_.end())
      return list_nodes(api_, found->second);
    CUgraph child = nullptr;
    return api_.check(api_.cuGraphChildGraphNodeGetGraph(node, &child), "cuGraphChildGraphNodeGetGraph")
        .and_then([&] { return list_nodes(api_, child); });
  }

  const driver::Driver& api_;
  const std::map<CUgraphNode, CUgraph>& replaced_;
};

}  // namespace

Result<std::vector<GraphNode>> list_nodes(const driver::Driver& api, CUgraph graph) {
  const auto handles = ask_for_nodes(api, "cuGraphGetNodes", [&](CUgraphNode* nodes, std::size_t* count) {
    return api.cuGraphGetNodes(graph, nodes, count);
  });
  if (!handles) return tl::unexpected(handles.error());

  struct Visit {
    std::vector<CUgraphNode> dependencies;
    bool is_last = true;
    std::size_t seen = 0;
    std::optional<std::size_t> place;
  };
  std::unordered_map<CUgraphNode, Visit> visits;
  for (CUgraphNode handle : *handles) {
    auto dependencies = dependencies_of(api, handle);
    if (!dependencies) return tl::unexpected(dependencies.error());
    for (CUgraphNode dependency : *dependencies) visits[dependency].is_last = false;
    visits[handle].dependencies = std::move(*dependencies);
  }

  // The search goes depth first from each node that nothing depends on. It does not recurse, since a graph
  // may be one very long path.
  std::vector<GraphNode> nodes;
  for (CUgraphNode last : *handles) {
    if (!visits[last].is_last) continue;
    for (std::vector<CUgraphNode> path = {last}; !path.empty();) {
      Visit& visit = visits[path.back()];
      if (visit.seen < visit.dependencies.size()) {
        CUgraphNode next = visit.dependencies[visit.seen++];
        if (!visits[next].place) path.push_back(next);
        if (path.size() > handles->size()) return fail("the graph has a cycle");
        continue;
      }
      GraphNode node = {.handle = path.back()};
      if (auto typed = api.check(api.cuGraphNodeGetType(node.handle, &node.type), "cuGraphNodeGetType");
          !typed)
        return tl::unexpected(typed.error());
      for (CUgraphNode dependency : visit.dependencies)
        node.dependencies.push_back(visits[dependency].place.value());
      visit.place = nodes.size();
      nodes.push_back(std::move(node));
      path.pop_back();
    }
  }
  return nodes;
}

Result<KernelNode> KernelNode::read(const driver::Driver& api, CUgraphNode node) {
  KernelNode kernel;
  CUresult result = api.cuGraphKernelNodeGetParams_v2(node, &kernel.parameters);
  if (result == CUDA_ERROR_NOT_SUPPORTED) {
    // A driver before CUDA 12 has only the older call, whose structure is a prefix of the newer one.
    result = api.cuGraphKernelNodeGetParams(
        node, reinterpret_cast<CUDA_KERNEL_NODE_PARAMS_v1*>(&kernel.parameters));
  }
  if (result == CUDA_SUCCESS)
    result = api.cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &kernel.cooperative);
  // This query fails if the driver or the device does not support clusters.
  if (api.cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &kernel.cluster) !=
      CUDA_SUCCESS)
    kernel.cluster = {};
  return api.check(result, "reading a kernel node").map([&] { return kernel; });
}

Launch KernelNode::launch() const {
  const auto [x, y, z] = cluster.clusterDim;
  return {.function = parameters.func ? parameters.func : reinterpret_cast<CUfunction>(parameters.kern),
          .grid = {parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ},
          .block = {parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ},
          .dynamic_shared_bytes = parameters.sharedMemBytes,
          .cooperative = cooperative.cooperative != 0,
          .arguments = parameters.kernelParams,
          .extra = parameters.kernelParams ? nullptr : parameters.extra,
          .cluster = x * y * z > 1 ? std::optional(std::array{x, y, z}) : std::nullopt};
}

Result<std::shared_ptr<GraphModel>> GraphModel::clone(const driver::Driver& api, CUgraph graph,
                                                      const std::vector<GraphNode>& order) {
  CUgraph copy = nullptr;
  auto cloned = api.check(api.cuGraphClone(&copy, graph), "cuGraphClone");
  if (!cloned) return tl::unexpected(cloned.error());
  auto model = std::make_shared<GraphModel>(api);
  model->graphs_.emplace_back(api, copy);
  model->nodes_ = order;
  for (GraphNode& node : model->nodes_) {
    if (cloned)
      cloned =
          api.check(api.cuGraphNodeFindInClone(&node.handle, node.handle, copy), "cuGraphNodeFindInClone");
  }
  return cloned.map([&] { return model; });
}

CUresult GraphModel::replace_child(std::size_t index, CUgraph child) {
  CUgraph copy = nullptr;
  const CUresult result = api_.cuGraphClone(&copy, child);
  if (result == CUDA_SUCCESS) children_[node(index)] = graphs_.emplace_back(api_, copy).get();
  return result;
}

Result<std::vector<GraphNode>> GraphModel::flatten(const std::set<std::size_t>& disabled) const {
  std::vector<GraphNode> nodes = nodes_;
  for (const std::size_t index : disabled) nodes[index] = {.dependencies = nodes[index].dependencies};
  Flattener flattener(api_, children_);
  return flattener.add(nodes, {}, 0).map([&](const auto& /*places*/) { return std::move(flattener.flat); });
}

Result<std::vector<GraphNode>> flatten_graph(const driver::Driver& api, CUgraph graph) {
  const std::map<CUgraphNode, CUgraph> none;
  Flattener flattener(api, none);
  return list_nodes(api, graph)
      .and_then([&](const auto& nodes) { return flattener.add(nodes, {}, 0); })
      .map([&](const auto& /*places*/) { return std::move(flattener.flat); });
}

}  // namespace longhaul::runtime
