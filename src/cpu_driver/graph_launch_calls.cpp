// Executable graphs.
#include <algorithm>
#include <map>

#include "cpu_driver/api.h"
#include "cpu_driver/driver.h"
#include "cpu_driver/graph.h"
#include "cpu_driver/stream.h"

namespace longhaul::cpu_driver {
namespace {

using Steps = std::vector<GraphExec::Step>;

Steps steps_of(const Graph& graph);

GraphExec::Step step_of(const GraphNode& node, std::vector<std::size_t> after) {
  const auto* child = std::get_if<ChildGraph>(&node.work);
  if (child != nullptr) return {node.id, ChildGraph{}, std::move(after), steps_of(*child->graph)};
  return {node.id, node.work, std::move(after)};
}

// Each node comes after its dependencies, in an order that depends only on the graph's shape.
Steps steps_of(const Graph& graph) {
  std::map<std::uint64_t, std::vector<const GraphNode*>> dependents;
  std::map<const GraphNode*, std::vector<std::size_t>> placed_dependencies;
  Steps steps;
  for (const auto& node : graph.nodes) {
    for (CUgraphNode earlier : node->dependencies)
      dependents[the_driver().nodes.at(earlier)->id].push_back(node.get());
    if (node->dependencies.empty()) steps.push_back(step_of(*node, {}));
  }
  for (std::size_t index = 0; index < steps.size(); ++index) {
    for (const GraphNode* later : dependents[steps[index].node_id]) {
      std::vector<std::size_t>& after = placed_dependencies[later];
      after.push_back(index);
      if (after.size() == later->dependencies.size()) steps.push_back(step_of(*later, after));
    }
  }
  require(steps.size() == graph.nodes.size());  // Otherwise there is a cycle.
  return steps;
}

CUgraphExecUpdateResult compare_steps(const Steps& before, const Steps& after) {
  if (!std::ranges::equal(before, after, {}, &GraphExec::Step::after, &GraphExec::Step::after)) {
    return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  }
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (before[i].work.index() != after[i].work.index()) return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
    const auto* call = std::get_if<KernelCall>(&before[i].work);
    if (call != nullptr && call->cooperative != std::get<KernelCall>(after[i].work).cooperative) {
      return CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED;
    }
    const CUgraphExecUpdateResult inner = compare_steps(before[i].children, after[i].children);
    if (inner != CU_GRAPH_EXEC_UPDATE_SUCCESS) return inner;
  }
  return CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

// The steps still answer to their first nodes, and a disabled one stays so.
void update_steps(Steps& steps, const Steps& updated) {
  for (std::size_t i = 0; i < steps.size(); ++i) {
    steps[i].work = updated[i].work;
    update_steps(steps[i].children, updated[i].children);
  }
}

GraphExec::Step* find_step(Steps& steps, std::uint64_t node_id) {
  for (GraphExec::Step& step : steps) {
    if (step.node_id == node_id) return &step;
    if (GraphExec::Step* inner = find_step(step.children, node_id)) return inner;
  }
  return nullptr;
}

GraphExec::Step& step_for(GraphExec& executable, const GraphNode& node) {
  GraphExec::Step* step = find_step(executable.steps, node.id);
  if (step == nullptr) throw Failure{CUDA_ERROR_INVALID_VALUE};
  return *step;
}

bool& enabled_flag(CUgraphExec executable, CUgraphNode node) {
  GraphExec::Step& step = step_for(*the_driver().executables.at(executable), *the_driver().nodes.at(node));
  require(std::holds_alternative<KernelCall>(step.work) || std::holds_alternative<Copy>(step.work) ||
          std::holds_alternative<Fill>(step.work));
  return step.enabled;
}

// Returns the steps' tasks. An event is looked up now, so a wait is for the latest record before the launch.
Tasks submit_steps(const Steps& steps, const Tasks& start, const StreamRef& stream) {
  Driver& driver = the_driver();
  Tasks tasks;
  for (const GraphExec::Step& step : steps) {
    Tasks after = start;
    for (const std::size_t earlier : step.after) after.push_back(tasks[earlier]);
    const Tasks inner = submit_steps(step.children, after, stream);
    after.insert(after.end(), inner.begin(), inner.end());
    const auto* wait = std::get_if<EventWait>(&step.work);
    const auto* record = std::get_if<EventRecord>(&step.work);
    if (const auto event = driver.events.find(wait != nullptr ? wait->event : nullptr))
      after.push_back(event->record);
    const bool only_orders = !step.enabled || wait != nullptr || record != nullptr ||
                             std::holds_alternative<ChildGraph>(step.work);
    tasks.push_back(driver.scheduler.submit(only_orders ? Marker{} : step.work, after, stream.origin()));
    if (const auto event = driver.events.find(record != nullptr ? record->event : nullptr)) {
      event->record = tasks.back();
      event->captured = {};
    }
  }
  return tasks;
}

}  // namespace

void set_work(GraphExec& executable, const GraphNode& node, Work work) {
  GraphExec::Step& step = step_for(executable, node);
  const auto* child = std::get_if<ChildGraph>(&work);
  if (child == nullptr) return replace_work(step.work, std::move(work));
  const Steps updated = steps_of(*child->graph);
  require(step.work.index() == work.index() &&
          compare_steps(step.children, updated) == CU_GRAPH_EXEC_UPDATE_SUCCESS);
  update_steps(step.children, updated);
}

CUresult api::cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  usable_context();
  require(executable != nullptr);
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0) unsupported("a graph that kernels launch");
  Driver& driver = the_driver();
  return answer(executable, driver.executables.add(std::make_shared<GraphExec>(
                                GraphExec{steps_of(*driver.graphs.at(graph)), flags})));
}

CUresult api::cuGraphInstantiate_v2(CUgraphExec* executable, CUgraph graph, CUgraphNode* /*failed_node*/,
                                    char* /*log*/, size_t /*log_bytes*/) {
  return api::cuGraphInstantiateWithFlags(executable, graph, 0);
}

CUresult api::cuGraphInstantiateWithParams(CUgraphExec* executable, CUgraph graph,
                                           CUDA_GRAPH_INSTANTIATE_PARAMS* options) {
  require(options != nullptr);
  options->hErrNode_out = nullptr;
  options->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  api::cuGraphInstantiateWithFlags(executable, graph, options->flags);
  options->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
  return CUDA_SUCCESS;
}

CUresult api::cuGraphExecDestroy(CUgraphExec executable) {
  the_driver().executables.at(executable);
  the_driver().executables.remove(executable);
  return CUDA_SUCCESS;
}

CUresult api::cuGraphExecGetFlags(CUgraphExec executable, cuuint64_t* flags) {
  return answer(flags, the_driver().executables.at(executable)->flags &
                           ~std::uint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD});
}

CUresult api::cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode node, unsigned enabled) {
  enabled_flag(executable, node) = enabled != 0;
  return CUDA_SUCCESS;
}

CUresult api::cuGraphNodeGetEnabled(CUgraphExec executable, CUgraphNode node, unsigned* enabled) {
  return answer(enabled, enabled_flag(executable, node));
}

CUresult api::cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* info) {
  Steps& steps = the_driver().executables.at(executable)->steps;
  const Steps updated = steps_of(*the_driver().graphs.at(graph));
  answer(info, CUgraphExecUpdateResultInfo{compare_steps(steps, updated)});
  require(info->result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  update_steps(steps, updated);
  return CUDA_SUCCESS;
}

CUresult api::cuGraphUpload(CUgraphExec executable, CUstream stream) {
  the_driver().executables.at(executable);
  StreamRef(stream).context().check();
  return CUDA_SUCCESS;
}

CUresult api::cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  Driver& driver = the_driver();
  const std::shared_ptr<GraphExec> executable = driver.executables.at(handle);
  const StreamRef stream(stream_handle);
  if (stream->capture() != nullptr) unsupported("launching a graph into a capture");
  stream.context().check();
  driver.scheduler.wait_for_loads(stream.context().domain);

  // Launches of one executable never overlap, even in different streams.
  const TaskPtr start = stream.enqueue(Marker{}, {executable->last_launch});
  executable->last_launch = stream.enqueue(Marker{}, submit_steps(executable->steps, {start}, stream));
  return CUDA_SUCCESS;
}

}  // namespace longhaul::cpu_driver
