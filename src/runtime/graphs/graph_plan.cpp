#include "runtime/graphs/graph_plan.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "runtime/device/batching.h"

namespace longhaul::runtime {
namespace {

bool is_event(CUgraphNodeType type) {
  return type == CU_GRAPH_NODE_TYPE_EVENT_RECORD || type == CU_GRAPH_NODE_TYPE_WAIT_EVENT;
}

// The nodes that become one piece.
struct Group {
  std::vector<std::size_t> nodes;
  LaunchTimer::Kernels kernels;
};

// Sliced kernels and event nodes cut the graph into stages. A node is in stage n if the most such nodes on
// any path to it is n.
struct Stage {
  void add_to_group(std::size_t node, run_folder::KernelStats* kernel, bool limits_pieces) {
    if (groups.empty()) groups.emplace_back();
    if (kernel) groups.back().kernels.push_back(kernel);
    if (limits_pieces && !GraphPlan::fit_one_batch(groups.back().kernels)) {
      groups.back().kernels.pop_back();
      groups.push_back({.kernels = {kernel}});
    }
    groups.back().nodes.push_back(node);
  }

  std::vector<Group> groups;  // Each becomes a piece.
  std::vector<const GraphPlan::Sliced*> sliced;
  std::vector<std::size_t> records;
  std::vector<std::size_t> waits;
};

std::vector<Stage> sort_into_stages(const std::vector<GraphNode>& nodes,
                                    const std::vector<GraphPlan::NodeRoute>& routes, bool limits_pieces) {
  std::vector<Stage> stages;
  std::vector<std::size_t> first_stage_after;
  auto next_route = routes.begin();
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const GraphNode& node = nodes[index];
    std::size_t number = 0;
    for (const std::size_t dependency : node.dependencies)
      number = std::max(number, first_stage_after[dependency]);
    if (number >= stages.size()) stages.resize(number + 1);
    Stage& stage = stages[number];

    const GraphPlan::NodeRoute* route = node.type == CU_GRAPH_NODE_TYPE_KERNEL ? &*next_route++ : nullptr;
    const auto* sliced = std::get_if<GraphPlan::Sliced>(route);
    if (sliced) {
      stage.sliced.push_back(sliced);
    } else if (is_event(node.type)) {
      (node.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD ? stage.records : stage.waits).push_back(index);
    } else {
      stage.add_to_group(index, route ? std::get<run_folder::KernelStats*>(*route) : nullptr, limits_pieces);
    }
    first_stage_after.push_back(sliced || is_event(node.type) ? number + 1 : number);
  }
  return stages;
}

}  // namespace

bool GraphPlan::can_hold(CUgraphNodeType type) {
  return type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY ||
         type == CU_GRAPH_NODE_TYPE_MEMSET || type == CU_GRAPH_NODE_TYPE_HOST ||
         type == CU_GRAPH_NODE_TYPE_EMPTY || is_event(type);
}

bool GraphPlan::fit_one_batch(const LaunchTimer::Kernels& kernels) {
  return kernels.size() <= 1 || (kernels.size() <= kMostSlicesTogether &&
                                 std::ranges::none_of(kernels, [](const run_folder::KernelStats* kernel) {
                                   return static_cast<bool>(kernel->refusal());
                                 }));
}

Result<std::shared_ptr<GraphPlan>> GraphPlan::make(const driver::Driver& api, CUcontext context,
                                                   const std::vector<GraphNode>& nodes,
                                                   const std::vector<NodeRoute>& routes, bool limits_pieces) {
  auto plan = std::make_shared<GraphPlan>(api, context);
  for (Stage& stage : sort_into_stages(nodes, routes, limits_pieces)) {
    Result<void> added;
    for (Group& group : stage.groups) {
      if (added) added = plan->add_piece(nodes, group.nodes, std::move(group.kernels));
    }
    // Events are recorded as early as possible and waited for as late as possible, since the host may need
    // the one before it records the other.
    for (const std::size_t index : stage.records) {
      if (added) added = plan->add_event(nodes[index]);
    }
    for (const Sliced* sliced : stage.sliced) plan->steps_.emplace_back(*sliced);
    for (const std::size_t index : stage.waits) {
      if (added) added = plan->add_event(nodes[index]);
    }
    if (!added) return tl::unexpected(added.error());
  }
  return plan;
}

Result<void> GraphPlan::add_event(const GraphNode& node) {
  Event step = {.records = node.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD};
  const auto get = step.records ? api_.cuGraphEventRecordNodeGetEvent : api_.cuGraphEventWaitNodeGetEvent;
  return api_.check(get(node.handle, &step.event), "reading an event node").map([&] {
    steps_.emplace_back(step);
  });
}

Result<void> GraphPlan::add_piece(const std::vector<GraphNode>& nodes,
                                  const std::vector<std::size_t>& members, LaunchTimer::Kernels kernels) {
  if (std::ranges::all_of(members,
                          [&](std::size_t index) { return nodes[index].type == CU_GRAPH_NODE_TYPE_EMPTY; }))
    return {};
  auto& piece = std::get<Piece>(steps_.emplace_back(Piece{.kernels = std::move(kernels)}));
  if (auto made = api_.check(piece.graph.create(api_, api_.cuGraphCreate, 0U), "cuGraphCreate"); !made)
    return made;

  std::unordered_map<std::size_t, CUgraphNode> copies;
  for (const std::size_t index : members) {
    std::vector<CUgraphNode> after;  // Dependencies outside this piece are met by earlier steps.
    for (const std::size_t dependency : nodes[index].dependencies) {
      if (const auto found = copies.find(dependency); found != copies.end()) after.push_back(found->second);
    }
    const auto copy = copy_node(piece.graph.get(), nodes[index], after);
    if (!copy) return tl::unexpected(copy.error());
    copies[index] = *copy;
  }
  return api_.check(piece.executable.create(api_, api_.cuGraphInstantiateWithFlags, piece.graph.get(), 0ULL),
                    "cuGraphInstantiate");
}

Result<CUgraphNode> GraphPlan::copy_node(CUgraph graph, const GraphNode& node,
                                         const std::vector<CUgraphNode>& after) const {
  CUgraphNode copy = nullptr;
  const auto add = [&](auto call, auto... rest) {
    return call(&copy, graph, after.data(), after.size(), rest...);
  };
  const auto copy_with = [&](auto parameters, auto get, auto call, auto... context) {
    const CUresult read = get(node.handle, &parameters);
    return read == CUDA_SUCCESS ? add(call, &parameters, context...) : read;
  };

  CUresult result = CUDA_SUCCESS;
  if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    result = copy_with(
        CUDA_MEMCPY3D_v2{.srcMemoryType = CU_MEMORYTYPE_DEVICE, .dstMemoryType = CU_MEMORYTYPE_DEVICE},
        api_.cuGraphMemcpyNodeGetParams, api_.cuGraphAddMemcpyNode, context_);
  } else if (node.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    result = copy_with(CUDA_MEMSET_NODE_PARAMS{}, api_.cuGraphMemsetNodeGetParams, api_.cuGraphAddMemsetNode,
                       context_);
  } else if (node.type == CU_GRAPH_NODE_TYPE_HOST) {
    result = copy_with(CUDA_HOST_NODE_PARAMS{}, api_.cuGraphHostNodeGetParams, api_.cuGraphAddHostNode);
  } else if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) {
    auto kernel = KernelNode::read(api_, node.handle);
    if (!kernel) return tl::unexpected(kernel.error());
    kernel->parameters.extra = kernel->launch().extra;
    result = add(api_.cuGraphAddKernelNode_v2, &kernel->parameters);
    // A driver before CUDA 12 has only the older call, whose structure is a prefix of the newer one.
    if (result == CUDA_ERROR_NOT_SUPPORTED)
      result =
          add(api_.cuGraphAddKernelNode, reinterpret_cast<CUDA_KERNEL_NODE_PARAMS_v1*>(&kernel->parameters));
    // Only these two attributes are copied. The others affect only speed.
    if (result == CUDA_SUCCESS && kernel->cooperative.cooperative)
      result =
          api_.cuGraphKernelNodeSetAttribute(copy, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &kernel->cooperative);
    if (result == CUDA_SUCCESS && kernel->cluster.clusterDim.x > 0)
      result =
          api_.cuGraphKernelNodeSetAttribute(copy, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &kernel->cluster);
  } else {
    result = add(api_.cuGraphAddEmptyNode);
  }
  return api_.check(result, "copying a node").map([&] { return copy; });
}

}  // namespace longhaul::runtime
