// The hooks of the calls that instantiate, update, upload, launch and destroy executable graphs.
#include "runtime/device/stall_notice.h"
#include "runtime/hooks/releases.h"
#include "runtime/hooks/streams/ordered.h"

namespace longhaul::runtime::hooks {
namespace {

using driver::Driver;

template <auto Real, class... Rest>
CUresult instantiate_graph(CUgraphExec* executable, CUgraph graph, Rest... rest) {
  const auto original = [&] { return (api().*Real)(executable, graph, rest...); };
  return with_runtime(original, [&](Runtime& runtime) {
    CUresult result = with_memory(runtime, original);
    // A graph that allocates memory can have only one executable graph at a time.
    if (result != CUDA_SUCCESS && runtime.releases().is_pending({Resource::Kind::Executable, 0, ~0ULL})) {
      const StallNotice notice("cuGraphInstantiate", "the graph's last executable graph has not run yet");
      result = after_all_jobs(runtime, original);
    }
    if (result == CUDA_SUCCESS) runtime.graphs().instantiated(*executable, graph);
    return result;
  });
}

// Makes a call that changes the executable graph.
template <auto Real, class... Rest>
CUresult change_graph(CUgraphExec executable, Rest... rest) {
  const auto original = [&] { return (api().*Real)(executable, rest...); };
  return with_runtime(original, [&](Runtime& runtime) {
    runtime.graphs().before_change(executable);
    return original();
  });
}

template <auto Real, class... Rest>
CUresult update_graph(CUgraphExec executable, CUgraph graph, Rest... rest) {
  return after(change_graph<Real>(executable, graph, rest...), [&](Runtime& runtime) {
    runtime.graphs().updated(executable, graph);
    runtime.wake();
  });
}

template <auto Real, auto OnModel, class Value, class... Context>
CUresult set_node(CUgraphExec executable, CUgraphNode node, Value value, Context... context) {
  return after(change_graph<Real>(executable, node, value, context...), [&](Runtime& runtime) {
    runtime.graphs().node_changed(executable, node, [&](Graph& graph, std::size_t place) {
      return (api().*OnModel)(graph.model->node(place), value);
    });
  });
}

CUresult set_child(CUgraphExec executable, CUgraphNode node, CUgraph child) {
  return after(change_graph<&Driver::cuGraphExecChildGraphNodeSetParams>(executable, node, child),
               [&](Runtime& runtime) {
                 runtime.graphs().node_changed(executable, node, [&](Graph& graph, std::size_t place) {
                   return graph.model->replace_child(place, child);
                 });
               });
}

CUresult enable_node(CUgraphExec executable, CUgraphNode node, unsigned enabled) {
  return after(change_graph<&Driver::cuGraphNodeSetEnabled>(executable, node, enabled),
               [&](Runtime& runtime) {
                 runtime.graphs().node_changed(executable, node, [&](Graph& graph, std::size_t place) {
                   if (enabled) graph.disabled.erase(place);
                   if (!enabled) graph.disabled.insert(place);
                   return CUDA_SUCCESS;
                 });
               });
}

CUresult destroy_graph(CUgraphExec executable) {
  const auto original = [executable] { return api().cuGraphExecDestroy(executable); };
  return intercept(original, [&](Runtime& runtime) {
    const Resource resource = {Resource::Kind::Executable, reinterpret_cast<std::uintptr_t>(executable)};
    if (runtime.releases().is_pending(resource)) return CUDA_ERROR_INVALID_VALUE;
    const std::shared_ptr<Graph> graph = runtime.graphs().find(executable);
    runtime.graphs().destroyed(executable);
    runtime.wake();
    return release_later(runtime, resource, original, [&] { return graph && graph->was_held; });
  });
}

template <bool PerThread>
CUresult upload_graph(CUgraphExec executable, CUstream handle) {
  return in_order(
      handle, PerThread, [executable](CUstream stream) { return api().cuGraphUpload(executable, stream); },
      [&] {
        const std::shared_ptr<Graph> graph = Runtime::instance().graphs().find(executable);
        if (graph) graph->was_held = true;
        return graph ? Deferral::Hold : Deferral::Wait;
      });
}

template <auto Real, bool PerThread>
CUresult launch_graph(CUgraphExec executable, CUstream stream) {
  const auto original = [&] { return (api().*Real)(executable, stream); };
  return intercept(original, [&](Runtime& runtime) {
    return runtime.graph_launcher().launch(executable, Stream::describe(api(), stream, PerThread),
                                           std::cref(original));
  });
}

}  // namespace

void* find_graph_hook(std::string_view symbol) {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define LONGHAUL_SETTER(name) \
  LONGHAUL_HOOK(cuGraphExec##name, set_node<&Driver::cuGraphExec##name, &Driver::cuGraph##name>)
  static const std::array hooks = {
      LONGHAUL_BOTH_STREAMS(cuGraphLaunch, launch_graph),
      LONGHAUL_HOOK_OF(cuGraphInstantiate, instantiate_graph),
      LONGHAUL_HOOK_OF(cuGraphInstantiate_v2, instantiate_graph),
      LONGHAUL_HOOK_OF(cuGraphInstantiateWithFlags, instantiate_graph),
      LONGHAUL_HOOK_OF(cuGraphInstantiateWithParams, instantiate_graph),
      LONGHAUL_HOOK_OF(cuGraphInstantiateWithParams_ptsz, instantiate_graph),
      LONGHAUL_HOOK_OF(cuGraphExecUpdate, update_graph),
      LONGHAUL_HOOK_OF(cuGraphExecUpdate_v2, update_graph),
      LONGHAUL_SETTER(KernelNodeSetParams),
      LONGHAUL_SETTER(KernelNodeSetParams_v2),
      LONGHAUL_SETTER(MemcpyNodeSetParams),
      LONGHAUL_SETTER(MemsetNodeSetParams),
      LONGHAUL_SETTER(HostNodeSetParams),
      LONGHAUL_SETTER(EventRecordNodeSetEvent),
      LONGHAUL_SETTER(EventWaitNodeSetEvent),
#if CUDA_VERSION >= 12020
      LONGHAUL_SETTER(NodeSetParams),
#endif
      LONGHAUL_HOOK(cuGraphExecChildGraphNodeSetParams, set_child),
      LONGHAUL_HOOK(cuGraphNodeSetEnabled, enable_node),
      LONGHAUL_HOOK_OF(cuGraphExecBatchMemOpNodeSetParams, change_graph),
      LONGHAUL_HOOK_OF(cuGraphExecExternalSemaphoresSignalNodeSetParams, change_graph),
      LONGHAUL_HOOK_OF(cuGraphExecExternalSemaphoresWaitNodeSetParams, change_graph),
      LONGHAUL_EITHER_STREAM(cuGraphUpload, _ptsz, upload_graph),
      LONGHAUL_HOOK(cuGraphExecDestroy, destroy_graph),
  };
#undef LONGHAUL_SETTER
  return find_hook_among(hooks, symbol);
}

}  // namespace longhaul::runtime::hooks
