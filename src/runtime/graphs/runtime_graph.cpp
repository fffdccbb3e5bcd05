// The part of Runtime that launches graphs.
#include <utility>

#include "base/log.h"
#include "runtime/runtime.h"

namespace longhaul::runtime {

Result<GraphPlan::Fate> Runtime::fate_of(CUcontext context, CUgraphNode handle, Graph::Decision& decision) {
  const auto node = KernelNode::read(api_, handle);
  if (!node) return tl::unexpected(node.error());
  if (node->parameters.ctx && node->parameters.ctx != context)
    return fail("the graph spans several contexts");
  const Launch launch = node->launch();
  const auto kernel = find_kernel(context, launch.function);
  if (!kernel) return tl::unexpected(kernel.error());

  const slicing::Reason* obstacle =
      settings_.slicing.mode == Slicing::Mode::Off ? &slicing::reasons::kOff : launch.obstacle;

  const Kernel::Route route = obstacle ? Kernel::Route{.tally = &(*kernel)->tally(obstacle)}
                                       : (*kernel)->route(launch, attribute_epoch_, short_enough());
  if (!route.tally) return fail("the graph has a kernel of another context, or with an unusual shape");
  if (!route.companion) {
    decision.kernels.push_back(route.tally);
    decision.limits_pieces = (*kernel)->context()->batches;
    if (settings_.strict && !decision.forbidden && !route.is_short && !(*kernel)->is_provably_short(launch))
      decision.forbidden = route.tally;
    return route.tally;
  }
  const slicing::Manifest& manifest = route.companion->manifest();
  auto packed = launch.pack_arguments(manifest);
  if (!packed) return fail("the arguments of a kernel in the graph cannot be read");
  decision.has_sliced = true;
  return GraphPlan::Sliced{*kernel, route, SavedLaunch(launch, manifest.parameters, std::move(*packed))};
}

Result<Graph::Decision> Runtime::decide_by_model(const Graph& graph, CUcontext context) {
  auto nodes = graph.model->flatten(graph.disabled);
  if (!nodes) return tl::unexpected(nodes.error());
  Graph::Decision decision = {.context = context, .nodes = std::move(*nodes)};
  for (const GraphNode& node : decision.nodes) {
    if (node.type != CU_GRAPH_NODE_TYPE_KERNEL) continue;
    auto fate = fate_of(context, node.handle, decision);
    if (!fate) return tl::unexpected(fate.error());
    decision.fates.push_back(std::move(*fate));
  }
  return decision;
}

Graph::Decision& Runtime::decide(Graph& graph, CUcontext context) {
  if (graph.decision && graph.decision->context == context) return *graph.decision;
  if (graph.obstacle.empty()) {
    auto decision = decide_by_model(graph, context);
    if (decision) return graph.decision.emplace(std::move(*decision));
    graph.give_up(decision.error().message);
  }
  const slicing::Refusal refusal = slicing::reasons::kInGraph.because(graph.obstacle).value();
  const slicing::Reason why =
      settings_.slicing.mode == Slicing::Mode::Off ? slicing::reasons::kOff : slicing::Reason::of(refusal);
  Graph::Decision decision = {.context = context};
  for (const Launch& launch : graph.kernels) {
    const auto kernel = find_kernel(context, launch.function);
    if (!kernel) break;
    decision.kernels.push_back(&(*kernel)->tally(&why));
    if (settings_.strict && !decision.forbidden && !(*kernel)->is_provably_short(launch))
      decision.forbidden = decision.kernels.back();
  }
  return graph.decision.emplace(std::move(decision));
}

CUresult Runtime::launch_graph(CUgraphExec executable, const Stream& stream, const Original& original) {
  const std::shared_ptr<Graph> graph = graphs_.find(executable);
  if (!stream.context || stream.capturing || !executable) return original();
  if (!graph) {
    scheduler_.wait_for_all();
    const Scheduler::Turn turn(scheduler_, stream, Scheduler::Turn::When::AfterWaiting);
    return original();
  }
  if (const CUresult error = scheduler_.error_of(stream.context); error != CUDA_SUCCESS) return error;
  const std::lock_guard lock(graph->mutex);
  const driver::ContextScope scope(api_, stream.context);
  if (graph->launched_in != stream.context && graph->launched) {
    // An event is recorded only in its own context.
    const CUresult waited = wait_for_event(graph->launched, stream);
    events_.destroy(std::exchange(graph->launched, nullptr));
    if (waited != CUDA_SUCCESS) return waited;
  }
  if (!graph->launched) {
    const CUresult made = api_.cuEventCreate(&graph->launched, CU_EVENT_DISABLE_TIMING);
    if (made != CUDA_SUCCESS) return made;
    graph->launched_in = stream.context;
  }

  Graph::Decision* decision = &decide(*graph, stream.context);
  if (decision->forbidden) return refuse(*decision->forbidden);
  const bool is_free = !events_.held_record(graph->launched) && (!graph->has_events || scheduler_.is_idle());
  const bool is_too_large = decision->limits_pieces && !GraphPlan::fit_one_batch(decision->kernels);
  if (!decision->has_sliced && !is_too_large && is_free) {
    const Scheduler::Turn turn(scheduler_, stream, Scheduler::Turn::When::OnlyNow);
    if (turn && watch_.has_room(stream)) return launch_whole_graph(*graph, stream, original);
  }
  if (graph->obstacle.empty() && !decision->plan) {
    auto plan =
        GraphPlan::make(api_, stream.context, decision->nodes, decision->fates, decision->limits_pieces);
    if (plan) decision->plan = std::move(*plan);
    if (!plan) graph->give_up(plan.error().message);
    decision = &decide(*graph, stream.context);
    if (decision->forbidden) return refuse(*decision->forbidden);
  }
  if (decision->plan) return launch_plan(*graph, stream);

  // It cannot be held, since the program may change it meanwhile.
  if (!is_free) scheduler_.wait_for_all();
  const Scheduler::Turn turn(scheduler_, stream, Scheduler::Turn::When::AfterWaiting);
  watch_.wait_for_room(stream);
  return launch_whole_graph(*graph, stream, original);
}

CUresult Runtime::launch_whole_graph(Graph& graph, const Stream& stream, const Original& original) {
  // The driver orders the graph's own launches, but not those of its pieces.
  CUresult result =
      graph.ran_in_pieces ? api_.cuStreamWaitEvent(stream.handle, graph.launched, 0) : CUDA_SUCCESS;
  if (result == CUDA_SUCCESS) result = watch_.run(graph.decision->kernels, stream, original);
  if (result != CUDA_SUCCESS) return result;
  events_.before_record(graph.launched, false);
  return api_.cuEventRecord(graph.launched, stream.handle);
}

CUresult Runtime::launch_plan(Graph& graph, const Stream& stream) {
  const std::shared_ptr<const GraphPlan>& plan = graph.decision->plan;
  Operations operations;
  operations.push_back(events_.wait(graph.launched, stream));
  for (const GraphPlan::Step& step : plan->steps()) {
    if (const auto* sliced = std::get_if<GraphPlan::Sliced>(&step)) {
      operations.push_back(sliced_launch(services_, sliced->kernel, sliced->route, sliced->launch));
    } else if (const auto* node = std::get_if<GraphPlan::Event>(&step)) {
      operations.push_back(node->records ? events_.record(node->event, stream)
                                         : events_.wait(node->event, stream));
    } else {
      operations.push_back(std::make_unique<Call>([this, plan, &step, context = stream.context](CUstream in) {
        const auto& piece = std::get<GraphPlan::Piece>(step);
        const Stream to = {.context = context, .handle = in};
        if (!watch_.has_room(to)) return CUDA_ERROR_NOT_READY;
        return watch_.run(piece.kernels, to, [&] { return api_.cuGraphLaunch(piece.executable, in); });
      }));
    }
  }
  operations.push_back(events_.record(graph.launched, stream));
  graph.ran_in_pieces = true;
  const CUresult result = scheduler_.submit(stream, operations);
  // Another process may look at an event as soon as we return.
  for (const GraphPlan::Step& step : plan->steps()) {
    const auto* node = std::get_if<GraphPlan::Event>(&step);
    if (node && node->records && events_.is_shared(node->event)) await_record(node->event);
  }
  return result;
}

}  // namespace longhaul::runtime
