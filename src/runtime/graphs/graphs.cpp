#include "runtime/graphs/graphs.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "runtime/device/stall_notice.h"

namespace longhaul::runtime {
namespace {

constexpr std::string_view kUnfollowedUpdate = "an update of the graph could not be followed";
// These are given by number, since the oldest headers that longhaul builds with lack them.
constexpr int kConditionalNode = 13;
constexpr auto kDeviceUpdatable = static_cast<CUlaunchAttributeID>(13);

std::size_t count_last_nodes(const std::vector<GraphNode>& nodes) {
  std::set<std::size_t> followed;
  for (const GraphNode& node : nodes) followed.insert(node.dependencies.begin(), node.dependencies.end());
  return nodes.size() - followed.size();
}

}  // namespace

void Graph::give_up(std::string_view why) {
  decision.reset();
  if (!obstacle.empty()) return;
  log_debug("a graph cannot be taken apart: {}", why);
  obstacle = why;
}

CUcontext Graph::context_of_event() {
  CUcontext context = launched_in;
  if (!context) launched.disown();
  return context;
}

std::shared_ptr<Graph> Graphs::find(CUgraphExec executable) {
  const std::lock_guard lock(mutex_);
  const auto found = executables_.find(executable);
  return found == executables_.end() ? nullptr : found->second;
}

// Makes the graph's model from `source`, or records why the graph cannot be taken apart. Returns the nodes of
// `source` in the model's order.
std::vector<GraphNode> Graphs::take_model(Graph& graph, CUgraph source) {
  graph.decision.reset();
  graph.kernels.clear();
  const auto flat = flatten_graph(api_, source);
  for (const GraphNode& node : flat ? std::span(*flat) : std::span<const GraphNode>()) {
    graph.allocates = graph.allocates || node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC;
    graph.may_signal = graph.may_signal || node.type == CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL;
    if (node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || node.type == CU_GRAPH_NODE_TYPE_MEM_FREE)
      graph.give_up(
          "the graph allocates memory, as cuBLAS does in a capture unless it has cublasSetWorkspace");
    if (!GraphPlan::can_hold(node.type))
      graph.give_up("the graph has a conditional, semaphore or memory-operation node");
    graph.has_events = graph.has_events || node.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD ||
                       node.type == CU_GRAPH_NODE_TYPE_WAIT_EVENT;
    if (node.type != CU_GRAPH_NODE_TYPE_KERNEL) continue;
    // The attribute's value starts with an int that says whether it is set, which `cooperative` overlays.
    CUlaunchAttributeValue updatable{};
    if (api_.cuGraphKernelNodeGetAttribute(node.handle, kDeviceUpdatable, &updatable) == CUDA_SUCCESS &&
        updatable.cooperative != 0)
      graph.give_up("the graph may be updated from the device");
    Launch& launch = graph.kernels.emplace_back(
        KernelNode::read(api_, node.handle).map(&KernelNode::launch).value_or(Launch{}));
    launch.arguments = launch.extra = nullptr;
  }
  // Kernels that cannot be listed are reported as one kernel with no name, so that they are not left out.
  const auto is_conditional = [](const GraphNode& node) {
    return static_cast<int>(node.type) == kConditionalNode;
  };
  if (!flat || std::ranges::any_of(*flat, is_conditional)) graph.kernels.emplace_back();
  if (!flat) graph.may_signal = true;
  if (!flat) graph.give_up(flat.error().message);
  if (!graph.obstacle.empty()) return {};

  auto order = list_nodes(api_, source);
  auto model = order.and_then([&](const auto& nodes) { return GraphModel::clone(api_, source, nodes); });
  if (!model) {
    graph.give_up(model.error().message);
    return {};
  }
  graph.model = std::move(*model);
  return std::move(*order);
}

void Graphs::instantiated(CUgraphExec executable, CUgraph graph) {
  const auto entry = std::make_shared<Graph>();
  cuuint64_t flags = 0;
  if (api_.cuGraphExecGetFlags(executable, &flags) == CUDA_SUCCESS &&
      (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0) {
    entry->give_up("the graph may be launched from the device");
  }
  for (const GraphNode& node : take_model(*entry, graph))
    entry->places.emplace(node.handle, entry->places.size());
  const std::lock_guard lock(mutex_);
  executables_[executable] = entry;
}

void Graphs::before_change(CUgraphExec executable) {
  const auto entry = find(executable);
  if (!entry || !entry->was_held) return;
  std::unique_lock lock(entry->mutex);
  CUevent launched = entry->launched.get();
  if (!entry->was_held_whole || !events_.held_record(launched)) return;
  lock.unlock();
  const StallNotice notice("the update of a graph",
                           "a launch of the graph is behind that kernel, and the graph cannot be copied");
  events_.await_record(launched);
}

void Graphs::updated(CUgraphExec executable, CUgraph graph) {
  const auto entry = find(executable);
  if (!entry) return;
  {
    const std::lock_guard lock(entry->mutex);
    retire(entry, false);
    const std::vector<GraphNode> order = take_model(*entry, graph);
    // If several nodes have no dependents, the driver pairs them in an order that cannot be read. The old
    // positions then stay valid only if the same handles are at the same positions.
    const auto keeps_place = [&](const GraphNode& node) {
      const auto found = entry->places.find(node.handle);
      return found != entry->places.end() && order.data() + found->second == &node;
    };
    entry->places_hold = order.size() == entry->places.size() &&
                         (count_last_nodes(order) == 1 || std::ranges::all_of(order, keeps_place));
    if (!entry->places_hold && !entry->disabled.empty()) entry->give_up(kUnfollowedUpdate);
  }
  collect();
}

void Graphs::node_changed(CUgraphExec executable, CUgraphNode node,
                          const std::function<CUresult(Graph& graph, std::size_t place)>& change) {
  const auto entry = find(executable);
  if (!entry) return;
  const std::lock_guard lock(entry->mutex);
  if (!entry->obstacle.empty()) return;
  entry->decision.reset();
  const auto place = entry->places.find(node);
  if (!entry->places_hold || place == entry->places.end() || change(*entry, place->second) != CUDA_SUCCESS)
    entry->give_up(kUnfollowedUpdate);
}

void Graphs::destroyed(CUgraphExec executable) {
  const auto entry = find(executable);
  if (!entry) return;
  {
    const std::lock_guard lock(entry->mutex);
    entry->decision.reset();
    retire(entry, true);
    const std::lock_guard listing(mutex_);
    executables_.erase(executable);
  }
  collect();
}

void Graphs::retire(const std::shared_ptr<Graph>& graph, bool for_good) {
  const std::lock_guard lock(mutex_);
  retired_.push_back({std::move(graph->model), graph, for_good});
}

bool Graphs::collect() {
  std::vector<Retired> waiting;
  {
    const std::lock_guard lock(mutex_);
    if (retired_.empty()) return false;
    waiting.swap(retired_);
  }
  std::erase_if(waiting, [&](const Retired& retired) {
    Graph& graph = *retired.graph;
    const std::unique_lock lock(graph.mutex, std::try_to_lock);
    if (!lock) return false;
    CUcontext context = graph.context_of_event();
    if (!graph.launched) return true;
    const driver::ContextScope scope(api_, context);
    if (events_.held_record(graph.launched.get()) ||
        api_.cuEventQuery(graph.launched.get()) == CUDA_ERROR_NOT_READY)
      return false;
    if (retired.for_good) events_.destroy(graph.launched.disown());
    return true;
  });
  const std::lock_guard lock(mutex_);
  std::ranges::move(waiting, std::back_inserter(retired_));
  return !retired_.empty();
}

std::vector<std::shared_ptr<Graph>> Graphs::all() {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Graph>> graphs;
  graphs.reserve(executables_.size() + retired_.size());
  for (const auto& entry : executables_) graphs.push_back(entry.second);
  for (const Retired& retired : retired_) graphs.push_back(retired.graph);
  return graphs;
}

void Graphs::forget_decisions() {
  for (const auto& graph : all()) {
    const std::lock_guard lock(graph->mutex);
    graph->decision.reset();
  }
}

void Graphs::forget(CUcontext context) {
  for (const auto& graph : all()) {
    CUcontext expected = context;
    graph->launched_in.compare_exchange_strong(expected, nullptr);
  }
}

}  // namespace longhaul::runtime
