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

// Each node comes after its dependencies, in an order that depends only on the graph's shape.
Steps steps_of(const Graph& graph) {
  Driver& driver = the_driver();
  std::map<CUgraphNode, std::vector<CUgraphNode>> dependents;
  std::map<CUgraphNode, std::vector<std::size_t>> placed_dependencies;
  Steps steps;
  for (const auto& node : graph.nodes) {
    for (CUgraphNode earlier : node->dependencies) dependents[earlier].push_back(driver.nodes.of(*node));
    if (node->dependencies.empty()) steps.push_back({driver.nodes.of(*node), node->work});
  }
  for (std::size_t index = 0; index < steps.size(); ++index) {
    for (CUgraphNode later : dependents[steps[index].node]) {
      const std::shared_ptr<GraphNode> node = driver.nodes.at(later);
      std::vector<std::size_t>& after = placed_dependencies[later];
      after.push_back(index);
      if (after.size() == node->dependencies.size()) steps.push_back({later, node->work, after});
    }
  }
  require(steps.size() == graph.nodes.size());  // Otherwise there is a cycle.
  return steps;
}

CUgraphExecUpdateResult compare_steps(const Steps& before, const Steps& after) {
  if (!std::ranges::equal(before, after, {}, &GraphExec::Step::after, &GraphExec::Step::after)) {
    return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  }
  const auto kind = [](const GraphExec::Step& step) { return step.work.index(); };
  return std::ranges::equal(before, after, {}, kind, kind) ? CU_GRAPH_EXEC_UPDATE_SUCCESS
                                                           : CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
}

}  // namespace

CUresult api::cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  usable_context();
  require(executable != nullptr);
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0) unsupported("a graph that kernels launch");
  Driver& driver = the_driver();
  return answer(executable, driver.executables.add(
                                std::make_shared<GraphExec>(GraphExec{steps_of(*driver.graphs.at(graph))})));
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

CUresult api::cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                                const CUDA_KERNEL_NODE_PARAMS* kernel) {
  Steps& steps = the_driver().executables.at(executable)->steps;
  const auto step = std::ranges::find(steps, node, &GraphExec::Step::node);
  require(step != steps.end() && std::holds_alternative<KernelCall>(step->work));
  replace_kernel_call(std::get<KernelCall>(step->work), kernel);
  return CUDA_SUCCESS;
}

CUresult api::cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* info) {
  Steps& steps = the_driver().executables.at(executable)->steps;
  Steps updated = steps_of(*the_driver().graphs.at(graph));
  answer(info, CUgraphExecUpdateResultInfo{compare_steps(steps, updated)});
  require(info->result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  for (std::size_t i = 0; i < steps.size(); ++i) steps[i].work = std::move(updated[i].work);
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

  // Launches of one executable never overlap, even in different streams.
  const TaskPtr start = stream.enqueue(Marker{}, {executable->last_launch});
  Tasks tasks;
  for (const GraphExec::Step& step : executable->steps) {
    Tasks after = {start};
    for (const std::size_t earlier : step.after) after.push_back(tasks[earlier]);
    tasks.push_back(driver.scheduler.submit(step.work, after, stream.context().domain, stream->priority));
  }
  executable->last_launch = stream.enqueue(Marker{}, tasks);
  return CUDA_SUCCESS;
}

}  // namespace longhaul::cpu_driver
