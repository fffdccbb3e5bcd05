// Keeps a record of each of the program's executable graphs, and follows the program's updates to it.
#pragma once

#include <algorithm>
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
  // Says how the graph runs in one context. It is valid until the graph next changes, or it is stale.
  struct Decision {
    // Returns whether the graph must be routed afresh. The context must be current.
    bool is_stale() const {
      return is_provisional || (stack && stack->native_bytes() > stack_bytes) ||
             !std::ranges::all_of(trusted, &run_folder::KernelStats::is_bound_trusted);
    }

    CUcontext context = nullptr;
    LaunchTimer::Kernels kernels;  // These are the rows of the kernels that are not sliced.
    LaunchTimer::Kernels trusted;  // These kernels were routed while their bounds were trusted.
    // This is the first kernel that --strict forbids, if any.
    const run_folder::KernelStats* forbidden = nullptr;
    bool has_sliced = false;
    bool limits_pieces = false;  // Each piece must fit in one driver batch.
    // These two are empty if the graph cannot be taken apart. There is one route for each kernel node.
    std::vector<GraphNode> nodes;
    std::vector<GraphPlan::NodeRoute> routes;
    std::shared_ptr<const GraphPlan> plan;  // It is made when it is first needed.
    bool is_provisional = false;            // A kernel awaits a load, or a failure that may pass.
    // If a sliced kernel is recursive, these are the context's stack limit and the size that it was routed
    // for.
    std::shared_ptr<StackLimit> stack;
    std::uint32_t stack_bytes = 0;
  };

  // Graphs::collect() destroys the event, since only it knows that the last launch has ended.
  ~Graph() { launched.disown(); }

  // Records that the graph cannot be taken apart, so that it is always launched whole.
  void give_up(std::string_view why);
  // Returns the context of `launched`. If that context is gone, it drops the event and returns null.
  CUcontext context_of_event();

  std::mutex mutex;  // It guards the rest, except the atomic members.
  std::shared_ptr<GraphModel> model;
  std::string obstacle;         // It says why the graph cannot be taken apart, and is empty if it can.
  std::vector<Launch> kernels;  // These have no arguments. They are for the report, if there is an obstacle.
  bool has_events = false;
  bool allocates = false;
  // The graph may signal something outside CUDA, which must find the signal under way once the launch
  // returns.
  bool may_signal = false;
  std::optional<Decision> decision;

  // The program names nodes by their handles in the graph that it instantiated. This gives each one's
  // position in the model.
  std::unordered_map<CUgraphNode, std::size_t> places;
  // This is false once an update may have changed the positions.
  bool places_hold = true;
  std::set<std::size_t> disabled;

  // Launches of one graph must never overlap. This event is recorded after each, and the next waits for it.
  OwnedEvent launched;
  bool ran_in_pieces = false;
  bool was_held_whole = false;  // A launch of the program's executable graph itself has been held.
  // This is set once a held call has named the program's executable graph itself.
  std::atomic<bool> was_held = false;
  // This is the event's context. Graphs::forget() clears it without the mutex.
  std::atomic<CUcontext> launched_in = nullptr;
};

// Any thread may use it.
class Graphs {
 public:
  Graphs(const driver::Driver& api, Events& events) : api_(api), events_(events) {}

  // Returns null if no hook saw the graph being instantiated.
  std::shared_ptr<Graph> find(CUgraphExec executable);

  // Call this before the program's executable graph is changed. It waits for launches of it that are held.
  void before_change(CUgraphExec executable);
  // The hooks call these four to report the program's calls.
  void instantiated(CUgraphExec executable, CUgraph graph);
  void updated(CUgraphExec executable, CUgraph graph);
  // `change` applies the program's change to the model's node at position `place`.
  void node_changed(CUgraphExec executable, CUgraphNode node,
                    const std::function<CUresult(Graph& graph, std::size_t place)>& change);
  void destroyed(CUgraphExec executable);

  // Destroys the retired models whose launches have ended. Returns false if none is left to wait for.
  bool collect();
  // Call this before a module or a context is destroyed, because decisions refer to its kernels.
  void forget_decisions();
  // Call this when a context is gone. It locks no graph, because a graph's launch may be the caller, or may
  // be waiting for a lock that the caller holds.
  void forget(CUcontext context);

 private:
  // The model of a graph that was updated or destroyed. It is kept until the graph's launches have ended,
  // because it keeps alive the CUDA user objects that they may use.
  struct Retired {
    std::shared_ptr<GraphModel> model;
    std::shared_ptr<Graph> graph;
    // This is set if the graph was destroyed, so that its event must be too.
    bool for_good = false;
  };

  std::vector<GraphNode> take_model(Graph& graph, CUgraph source);
  void retire(const std::shared_ptr<Graph>& graph, bool for_good);
  std::vector<std::shared_ptr<Graph>> all();

  const driver::Driver& api_;
  Events& events_;
  std::mutex mutex_;  // It guards the next two, and is taken after any Graph::mutex.
  std::map<CUgraphExec, std::shared_ptr<Graph>> executables_;
  std::vector<Retired> retired_;
};

}  // namespace longhaul::runtime
