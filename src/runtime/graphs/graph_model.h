// What one of the program's executable graphs now holds. The driver has no call that reads an executable
// graph back, so this is a clone of the graph that it was made from, and each update is applied to both.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "runtime/device/owned.h"
#include "runtime/kernels/launch.h"

namespace longhaul::runtime {

struct GraphNode {
  CUgraphNode handle = nullptr;  // Null for one that does nothing.
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  std::vector<std::size_t> dependencies;  // Always of earlier nodes.
};

// The nodes in an order that depends only on the graph's edges and on the order of its last nodes, which is
// how an update pairs them.
Result<std::vector<GraphNode>> list_nodes(const driver::Driver& api, CUgraph graph);

// Its arguments are the node's own, and last until the node changes.
struct KernelNode {
  CUDA_KERNEL_NODE_PARAMS_v2 parameters{};
  CUlaunchAttributeValue cooperative{};
  CUlaunchAttributeValue cluster{};

  static Result<KernelNode> read(const driver::Driver& api, CUgraphNode node);
  Launch launch() const;
};

class GraphModel {
 public:
  // `order` is list_nodes() of `graph`. Fails for a graph that the driver cannot clone.
  static Result<std::shared_ptr<GraphModel>> clone(const driver::Driver& api, CUgraph graph,
                                                   const std::vector<GraphNode>& order);
  explicit GraphModel(const driver::Driver& api) : api_(api) {}

  // By place in `order`.
  CUgraphNode node(std::size_t index) const { return nodes_[index].handle; }
  CUresult replace_child(std::size_t index, CUgraph child);

  // With child graphs opened, and the `disabled` places made empty.
  Result<std::vector<GraphNode>> flatten(const std::set<std::size_t>& disabled) const;

 private:
  const driver::Driver& api_;
  std::vector<OwnedGraph> graphs_;  // They keep the program's user objects alive.
  std::vector<GraphNode> nodes_;
  std::map<CUgraphNode, CUgraph> children_;  // Those that were replaced.
};

// The nodes of a graph of the program's, with child graphs opened.
Result<std::vector<GraphNode>> flatten_graph(const driver::Driver& api, CUgraph graph);

}  // namespace longhaul::runtime
