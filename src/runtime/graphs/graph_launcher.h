// Launches the program's executable graphs. The Launcher routes each kernel node. A graph with nothing to
// slice is launched whole, and any other is taken apart into the steps of a GraphPlan.
#pragma once

#include <atomic>

#include "runtime/graphs/graphs.h"
#include "runtime/launches/launcher.h"

namespace longhaul::runtime {

// Any thread may use it.
class GraphLauncher {
 public:
  GraphLauncher(const driver::Driver& api, Scheduler& scheduler, Events& events, KernelTable& kernels,
                LaunchTimer& timer, Launcher& launcher, Graphs& graphs)
      : api_(api),
        scheduler_(scheduler),
        events_(events),
        kernels_(kernels),
        timer_(timer),
        launcher_(launcher),
        graphs_(graphs) {}

  CUresult launch(CUgraphExec executable, const Stream& stream, const OriginalCall& original);
  // Returns whether the launch of a graph that allocates memory is held.
  bool holds_allocations() const { return held_allocations_ > 0; }

 private:
  class HeldWhole;

  // The graph's mutex must be held for these.
  CUresult prepare_event(Graph& graph, const Stream& stream);
  CUresult launch_known(Graph& graph, CUgraphExec executable, const Stream& stream,
                        const OriginalCall& original);
  Graph::Decision& decide(Graph& graph, CUcontext context);
  Result<Graph::Decision> decide_by_model(Graph& graph, CUcontext context);
  Graph::Decision decide_unsliced(const Graph& graph, CUcontext context, std::string_view obstacle);
  Graph::Decision& decide_after_failure(Graph& graph, CUcontext context, const Error& cause);
  Result<GraphPlan::NodeRoute> route_node(Graph& graph, CUgraphNode handle, Graph::Decision& decision);
  CUresult launch_whole(Graph& graph, const Stream& stream, const OriginalCall& original);
  CUresult hold_whole(Graph& graph, CUgraphExec executable, const Stream& stream);
  CUresult launch_plan(Graph& graph, const Stream& stream);

  const driver::Driver& api_;
  Scheduler& scheduler_;
  Events& events_;
  KernelTable& kernels_;
  LaunchTimer& timer_;
  Launcher& launcher_;
  Graphs& graphs_;
  std::atomic<int> held_allocations_ = 0;
};

}  // namespace longhaul::runtime
