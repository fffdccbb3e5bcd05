#include "runtime/graphs.h"

#include <utility>

#include "base/log.h"

namespace longhaul::runtime {
namespace {

Result<Launch> launch_of_node(const driver::Driver& api, CUgraphNode node) {
  CUDA_KERNEL_NODE_PARAMS_v2 parameters{};
  CUresult result = api.cuGraphKernelNodeGetParams_v2(node, &parameters);
  if (result == CUDA_ERROR_NOT_SUPPORTED) {
    // The older structure is the start of the newer.
    result = api.cuGraphKernelNodeGetParams(node, reinterpret_cast<CUDA_KERNEL_NODE_PARAMS_v1*>(&parameters));
  }
  return api.check(result, "cuGraphKernelNodeGetParams").map([&] {
    return Launch{
        .function = parameters.func ? parameters.func : reinterpret_cast<CUfunction>(parameters.kern),
        .grid = {parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ},
        .block = {parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ}};
  });
}

Result<std::vector<CUgraphNode>> nodes_of(const driver::Driver& api, CUgraph graph) {
  std::size_t count = 0;
  CUresult result = api.cuGraphGetNodes(graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (result == CUDA_SUCCESS && count > 0) result = api.cuGraphGetNodes(graph, nodes.data(), &count);
  return api.check(result, "cuGraphGetNodes").map([&] { return std::move(nodes); });
}

// Keeps what it found before an error.
Result<void> find_launches(const driver::Driver& api, CUgraph root, std::vector<Launch>& launches) {
  for (std::vector<CUgraph> graphs = {root}; !graphs.empty();) {
    const auto nodes = nodes_of(api, graphs.back());
    if (!nodes) return tl::unexpected(nodes.error());
    graphs.pop_back();
    for (CUgraphNode node : *nodes) {
      CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
      auto seen = api.check(api.cuGraphNodeGetType(node, &type), "cuGraphNodeGetType");
      if (seen && type == CU_GRAPH_NODE_TYPE_GRAPH) {
        seen = api.check(api.cuGraphChildGraphNodeGetGraph(node, &graphs.emplace_back()),
                         "cuGraphChildGraphNodeGetGraph");
      } else if (seen && type == CU_GRAPH_NODE_TYPE_KERNEL) {
        seen = launch_of_node(api, node).map([&](const Launch& launch) { launches.push_back(launch); });
      }
      if (!seen) return seen;
    }
  }
  return {};
}

}  // namespace

void Graphs::record(CUgraphExec executable, CUgraph graph) {
  std::vector<Launch> launches;
  if (const auto found = find_launches(api_, graph, launches); !found) {
    log_debug("cannot list a graph's kernels: {}", found.error().message);
    launches.emplace_back();  // Reported as a kernel with no name, rather than not at all.
  }
  const std::lock_guard lock(mutex_);
  executables_[executable] = std::make_shared<const std::vector<Launch>>(std::move(launches));
}

void Graphs::remove(CUgraphExec executable) {
  const std::lock_guard lock(mutex_);
  executables_.erase(executable);
}

Graphs::Launches Graphs::launches_of(CUgraphExec executable) {
  const std::lock_guard lock(mutex_);
  const auto found = executables_.find(executable);
  return found == executables_.end() ? nullptr : found->second;
}

}  // namespace longhaul::runtime
