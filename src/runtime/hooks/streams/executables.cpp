// The hooks of the calls that instantiate, update, launch and destroy executable graphs.
#include "runtime/hooks/streams/ordered.h"

namespace longhaul::runtime::hooks {
namespace {

using driver::Driver;

template <auto Real, class... Rest>
CUresult instantiate_graph(CUgraphExec* executable, CUgraph graph, Rest... rest) {
  return after((api().*Real)(executable, graph, rest...),
               [&](Runtime& runtime) { runtime.graphs().instantiated(*executable, graph); });
}

template <auto Real, class... Rest>
CUresult update_graph(CUgraphExec executable, CUgraph graph, Rest... rest) {
  return after((api().*Real)(executable, graph, rest...), [&](Runtime& runtime) {
    runtime.graphs().updated(executable, graph);
    runtime.wake();
  });
}

template <auto Real, auto OnModel, class Value, class... Context>
CUresult set_node(CUgraphExec executable, CUgraphNode node, Value value, Context... context) {
  return after((api().*Real)(executable, node, value, context...), [&](Runtime& runtime) {
    runtime.graphs().node_changed(executable, node, [&](Graph& graph, std::size_t place) {
      return (api().*OnModel)(graph.model->node(place), value);
    });
  });
}

CUresult set_child(CUgraphExec executable, CUgraphNode node, CUgraph child) {
  return after(api().cuGraphExecChildGraphNodeSetParams(executable, node, child), [&](Runtime& runtime) {
    runtime.graphs().node_changed(executable, node, [&](Graph& graph, std::size_t place) {
      return graph.model->replace_child(place, child);
    });
  });
}

CUresult enable_node(CUgraphExec executable, CUgraphNode node, unsigned enabled) {
  return after(api().cuGraphNodeSetEnabled(executable, node, enabled), [&](Runtime& runtime) {
    runtime.graphs().node_changed(executable, node, [&](Graph& graph, std::size_t place) {
      if (enabled) graph.disabled.erase(place);
      if (!enabled) graph.disabled.insert(place);
      return CUDA_SUCCESS;
    });
  });
}

CUresult destroy_graph(CUgraphExec executable) {
  const auto original = [&] { return api().cuGraphExecDestroy(executable); };
  return intercept(original, [&](Runtime& runtime) {
    runtime.graphs().destroyed(executable);
    runtime.wake();
    return original();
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
      LONGHAUL_HOOK(cuGraphExecDestroy, destroy_graph),
  };
#undef LONGHAUL_SETTER
  return find_hook_among(hooks, symbol);
}

}  // namespace longhaul::runtime::hooks
