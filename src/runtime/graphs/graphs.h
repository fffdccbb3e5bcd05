// The program's executable graphs, through their updates.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "runtime/graphs/graph_plan.h"
#include "runtime/ordering/events.h"

namespace longhaul::runtime {

struct Graph {
  // How it runs in one context, until it next changes.
  struct Decision {
    CUcontext context = nullptr;
    LaunchTimer::Kernels kernels;                        // Those that pass through.
    const run_folder::KernelStats* forbidden = nullptr;  // The first that --strict does not allow.
    bool has_sliced = false;
    bool limits_pieces = false;  // To what one batch may hold.
    // Empty if the graph cannot be taken apart.
    std::vector<GraphNode> nodes;
    std::vector<GraphPlan::NodeRoute> routes;
    std::shared_ptr<const GraphPlan> plan;  // Made when it is first needed.
  };

  // Graphs::collect() destroys the event, since only it knows that the last launch has ended.
  ~Graph() { launched.disown(); }

  // Records that the graph cannot be taken apart, so that it is always launched whole.
  void give_up(std::string_view why);
  // Returns the context of `launched`. If that context is gone, it drops the event and returns null.
  CUcontext context_of_event();

  std::mutex mutex;  // It guards the rest, except `launched_in`.
  std::shared_ptr<GraphModel> model;
  std::string obstacle;         // Why it cannot be taken apart, if it cannot.
  std::vector<Launch> kernels;  // Without arguments, for the report in that case.
  bool has_events = false;
  std::optional<Decision> decision;

  // The program names nodes by their handles in the graph that it instantiated.
  std::unordered_map<CUgraphNode, std::size_t> places;
  bool places_hold = true;
  std::set<std::size_t> disabled;

  // Launches of one graph never overlap. This is recorded after each, and waited for before the next.
  OwnedEvent launched;
  bool ran_in_pieces = false;
  // This is the event's context. Graphs::forget() clears it without the mutex.
  std::atomic<CUcontext> launched_in = nullptr;
};

// Any thread may use it. Each call reports something that the driver has accepted.
class Graphs {
 public:
  Graphs(const driver::Driver& api, Events& events) : api_(api), events_(events) {}

  // Null if it is not known.
  std::shared_ptr<Graph> find(CUgraphExec executable);

  void instantiated(CUgraphExec executable, CUgraph graph);
  void updated(CUgraphExec executable, CUgraph graph);
  // `change` does the same to the model's node, which is at `place`.
  void node_changed(CUgraphExec executable, CUgraphNode node,
                    const std::function<CUresult(Graph& graph, std::size_t place)>& change);
  void destroyed(CUgraphExec executable);

  // Destroys the models that no launch needs any more. False if none is left to wait for.
  bool collect();
  // Decisions hold kernels, which go with their module or context.
  void forget_decisions();
  // Call this when a context is gone. It locks no graph, because a graph's launch may be the caller, or may
  // be waiting for a lock that the caller holds.
  void forget(CUcontext context);

 private:
  // A model keeps the user objects that its pieces' launches may use.
  struct Retired {
    std::shared_ptr<GraphModel> model;
    std::shared_ptr<Graph> graph;
    bool for_good = false;
  };

  std::vector<GraphNode> take_model(Graph& graph, CUgraph source);
  void retire(const std::shared_ptr<Graph>& graph, bool for_good);
  std::vector<std::shared_ptr<Graph>> all();

  const driver::Driver& api_;
  Events& events_;
  std::mutex mutex_;  // Taken after a graph's own.
  std::map<CUgraphExec, std::shared_ptr<Graph>> executables_;
  std::vector<Retired> retired_;
};

}  // namespace longhaul::runtime
