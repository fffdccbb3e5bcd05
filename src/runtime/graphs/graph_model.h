// A *model* tells what one of the program's executable graphs contains. No driver call reads an executable
// graph back, so the model is a clone of the graph that it was instantiated from, and each update is applied
// to both.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "runtime/device/owned.h"
#include "runtime/kernels/launch.h"

namespace longhaul::runtime {

struct GraphNode {
  CUgraphNode handle = nullptr;  // It is null for an empty node that longhaul has added.
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  std::vector<std::size_t> dependencies;  // These are indices of earlier nodes in the same list.
};

// Lists the nodes in a topological order that depends only on the graph's edges, and on the order of the
// nodes that nothing depends on. cuGraphExecUpdate pairs the nodes of two graphs in the same way.
Result<std::vector<GraphNode>> list_nodes(const driver::Driver& api, CUgraph graph);

// Describes a kernel node. The arguments point into the node, and are valid until it changes.
struct KernelNode {
  CUDA_KERNEL_NODE_PARAMS_v2 parameters{};
  CUlaunchAttributeValue cooperative{};
  CUlaunchAttributeValue cluster{};

  static Result<KernelNode> read(const driver::Driver& api, CUgraphNode node);
  Launch launch() const;
};

class GraphModel {
 public:
  // `order` must be list_nodes() of `graph`. This fails for a graph that the driver cannot clone.
  static Result<std::shared_ptr<GraphModel>> clone(const driver::Driver& api, CUgraph graph,
                                                   const std::vector<GraphNode>& order);
  explicit GraphModel(const driver::Driver& api) : api_(api) {}

  // For these two, `index` is a node's position in `order`.
  CUgraphNode node(std::size_t index) const { return nodes_[index].handle; }
  CUresult replace_child(std::size_t index, CUgraph child);

  // Lists the nodes, with each child graph replaced by its nodes. The nodes at the `disabled` positions are
  // listed as empty.
  Result<std::vector<GraphNode>> flatten(const std::set<std::size_t>& disabled) const;

 private:
  const driver::Driver& api_;
  std::vector<OwnedGraph> graphs_;  // These clones also keep the program's CUDA user objects alive.
  std::vector<GraphNode> nodes_;
  std::map<CUgraphNode, CUgraph> children_;  // This holds the new graph of each child node that was updated.
};

// Lists the nodes of one of the program's graphs, with each child graph replaced by its nodes.
Result<std::vector<GraphNode>> flatten_graph(const driver::Driver& api, CUgraph graph);

}  // namespace longhaul::runtime
