// A *plan* is a graph taken apart into steps that run one after another on a stream. Each sliced kernel and
// each event node is a step of its own. The nodes between them stay together as a smaller graph, a *piece*.
//
// CUDA does not promise that a graph's branches overlap, so running them one after another is a valid order.
#pragma once

#include <functional>
#include <memory>
#include <variant>

#include "runtime/graphs/graph_model.h"
#include "runtime/launches/held_launch.h"

namespace longhaul::runtime {

class GraphPlan {
 public:
  struct Piece {
    OwnedGraph graph;
    OwnedGraphExec executable;
    LaunchTimer::Kernels kernels;
  };
  struct Sliced {
    std::shared_ptr<Kernel> kernel;
    Route route;
    SavedLaunch launch;
  };
  struct Event {
    CUevent event = nullptr;
    bool records = false;
  };
  using Step = std::variant<Piece, Sliced, Event>;

  // A kernel node either is sliced, as a step of its own, or stays in a piece and is counted in this row.
  using NodeRoute = std::variant<Sliced, run_folder::KernelStats*>;

  // A driver that batches launches (device/batching.h) puts all the kernels of a graph in one batch. Returns
  // whether these may share one, which they may if there is only one, or a few that are provably short.
  static bool fit_one_batch(const LaunchTimer::Kernels& kernels);

  // `routes` has one entry for each kernel among `nodes`, in order. With `limits_pieces`, each piece fits one
  // batch. The context must be current.
  static Result<std::shared_ptr<GraphPlan>> make(const driver::Driver& api, CUcontext context,
                                                 const std::vector<GraphNode>& nodes,
                                                 const std::vector<NodeRoute>& routes, bool limits_pieces);
  GraphPlan(const driver::Driver& api, CUcontext context) : api_(api), context_(context) {}

  const std::vector<Step>& steps() const { return steps_; }

  // Returns whether a plan can contain a node of this type.
  static bool can_hold(CUgraphNodeType type);

 private:
  Result<CUgraphNode> copy_node(CUgraph graph, const GraphNode& node,
                                const std::vector<CUgraphNode>& after) const;
  Result<void> add_piece(const std::vector<GraphNode>& nodes, const std::vector<std::size_t>& members,
                         LaunchTimer::Kernels kernels);
  Result<void> add_event(const GraphNode& node);

  const driver::Driver& api_;
  CUcontext context_;
  std::vector<Step> steps_;
};

}  // namespace longhaul::runtime
