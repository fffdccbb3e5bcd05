#include "runtime/graphs/graph_launcher.h"

#include <utility>

#include "runtime/device/passing.h"
#include "runtime/device/stall_notice.h"
#include "runtime/launches/timed_work.h"

namespace longhaul::runtime {
namespace {

void add_unsliced(Graph::Decision& decision, const Route& route) {
  decision.kernels.push_back(route.stats);
  if (route.is_forbidden && !decision.forbidden) decision.forbidden = route.stats;
  if (const auto& why = route.stats->refusal(); why && is_passing(why->code)) decision.is_provisional = true;
}

// Reports a failure that no later launch of the graph can get past.
tl::unexpected<Error> give_up_on(Graph& graph, const char* why) {
  graph.give_up(why);
  return fail("{}", why);
}

class HeldPiece : public TimedWork {
 public:
  HeldPiece(const driver::Driver& api, LaunchTimer& timer, std::shared_ptr<const GraphPlan> plan,
            const GraphPlan::Piece& piece)
      : TimedWork(timer, piece.kernels), api_(api), piece_(std::move(plan), &piece) {}

 private:
  CUresult launch(CUstream stream) override { return api_.cuGraphLaunch(piece_->executable.get(), stream); }

  const driver::Driver& api_;
  std::shared_ptr<const GraphPlan::Piece> piece_;  // It keeps the whole plan alive.
};

}  // namespace

// A held launch of the program's own executable graph, which the hooks keep unchanged and alive meanwhile.
class GraphLauncher::HeldWhole : public TimedWork {
 public:
  HeldWhole(GraphLauncher& launcher, const Graph& graph, CUgraphExec executable)
      : TimedWork(launcher.timer_, graph.decision->kernels),
        launcher_(launcher),
        executable_(executable),
        allocates_(graph.allocates) {
    if (allocates_) ++launcher_.held_allocations_;
  }
  HeldWhole(const HeldWhole&) = delete;
  HeldWhole& operator=(const HeldWhole&) = delete;
  ~HeldWhole() override {
    if (allocates_) --launcher_.held_allocations_;
  }

 private:
  CUresult launch(CUstream stream) override { return launcher_.api_.cuGraphLaunch(executable_, stream); }

  GraphLauncher& launcher_;
  CUgraphExec executable_;
  bool allocates_;
};

Result<GraphPlan::NodeRoute> GraphLauncher::route_node(Graph& graph, CUgraphNode handle,
                                                       Graph::Decision& decision) {
  const auto node = KernelNode::read(api_, handle);
  if (!node) return tl::unexpected(node.error());
  if (node->parameters.ctx && node->parameters.ctx != decision.context)
    return give_up_on(graph, "the graph spans several contexts");
  const Launch launch = node->launch();
  const auto kernel = kernels_.find(decision.context, launch.function);
  if (!kernel) return tl::unexpected(kernel.error());

  const Route route = Launcher::route(**kernel, launch, launcher_.default_terms());
  if (route.method == Method::Invalid)
    return fail("the graph has a kernel of another context, or with an unusual shape");
  if (route.stats->is_bound_trusted()) decision.trusted.push_back(route.stats);
  if (!route.is_sliced()) {
    add_unsliced(decision, route);
    decision.limits_pieces = (*kernel)->original.context()->batches;
    return route.stats;
  }
  auto saved = route.save(launch);
  if (!saved) return give_up_on(graph, "the arguments of a kernel in the graph cannot be read");
  decision.has_sliced = true;
  if (route.awaits_load()) decision.is_provisional = true;
  if (route.threads.stack_bytes > 0 && !decision.stack) {
    const std::shared_ptr<Context>& context = (*kernel)->original.context();
    decision.stack = {context, &context->stack};
    decision.stack_bytes = route.threads.stack_bytes;
  }
  return GraphPlan::Sliced{*kernel, route, std::move(*saved)};
}

Result<Graph::Decision> GraphLauncher::decide_by_model(Graph& graph, CUcontext context) {
  auto nodes = graph.model->flatten(graph.disabled);
  if (!nodes) return tl::unexpected(nodes.error());
  Graph::Decision decision = {.context = context, .nodes = std::move(*nodes)};
  for (const GraphNode& node : decision.nodes) {
    if (node.type != CU_GRAPH_NODE_TYPE_KERNEL) continue;
    auto route = route_node(graph, node.handle, decision);
    if (!route) return tl::unexpected(route.error());
    decision.routes.push_back(std::move(*route));
  }
  return decision;
}

// Routes every kernel as unsliced, for a graph that cannot be taken apart.
Graph::Decision GraphLauncher::decide_unsliced(const Graph& graph, CUcontext context,
                                               std::string_view obstacle) {
  const slicing::Refusal refusal = slicing::reasons::kInGraph.because(obstacle).value();
  const slicing::Reason why = slicing::Reason::of(refusal);
  Graph::Decision decision = {.context = context};
  for (Launch launch : graph.kernels) {
    const auto kernel = kernels_.find(context, launch.function);
    decision.is_provisional = !kernel;
    if (!kernel) break;
    launch.obstacle = &why;
    add_unsliced(decision, Launcher::route(**kernel, launch, launcher_.default_terms()));
  }
  return decision;
}

// Returns the graph's decision for this context, and makes it if there is none.
Graph::Decision& GraphLauncher::decide(Graph& graph, CUcontext context) {
  if (graph.decision && graph.decision->context == context) return *graph.decision;
  // Any of the graph's kernels may raise the stack limit for the others.
  for (const Launch& launch : graph.kernels) {
    if (const auto kernel = kernels_.find(context, launch.function)) (*kernel)->original.note_local_memory();
  }
  if (graph.obstacle.empty()) {
    auto decision = decide_by_model(graph, context);
    if (decision) return graph.decision.emplace(std::move(*decision));
    if (graph.obstacle.empty()) return decide_after_failure(graph, context, decision.error());
  }
  return graph.decision.emplace(decide_unsliced(graph, context, graph.obstacle));
}

// Routes every kernel as unsliced, but only for this launch.
Graph::Decision& GraphLauncher::decide_after_failure(Graph& graph, CUcontext context, const Error& cause) {
  Graph::Decision& decision = graph.decision.emplace(decide_unsliced(graph, context, cause.message));
  decision.is_provisional = true;
  return decision;
}

CUresult GraphLauncher::launch(CUgraphExec executable, const Stream& stream, const OriginalCall& original) {
  const std::shared_ptr<Graph> graph = graphs_.find(executable);
  if (!stream.context || stream.capturing || !executable) return original();
  if (const CUresult error = launcher_.admission().admit(stream.context); error != CUDA_SUCCESS) return error;
  if (!graph) {
    scheduler_.wait_for_all();
    const Scheduler::DirectCall direct(scheduler_, stream, Scheduler::DirectCall::When::AfterWaiting,
                                       Work::Waiter);
    return original();
  }
  if (const CUresult error = scheduler_.errors().lasting(stream.context); error != CUDA_SUCCESS) return error;
  const std::lock_guard lock(graph->mutex);
  const driver::ContextScope scope(api_, stream.context);
  if (graph->decision && graph->decision->context == stream.context && graph->decision->is_stale())
    graph->decision.reset();
  // Deciding may reveal that the context was reset, which voids the graph's event, so it comes first.
  decide(*graph, stream.context);
  const CUresult prepared = prepare_event(*graph, stream);
  return prepared == CUDA_SUCCESS ? launch_known(*graph, executable, stream, original) : prepared;
}

// Gives the graph an event in the stream's context, since an event can be recorded only in its own context.
CUresult GraphLauncher::prepare_event(Graph& graph, const Stream& stream) {
  if (graph.context_of_event() != stream.context && graph.launched) {
    const CUresult waited = events_.make_stream_wait(graph.launched.get(), stream);
    events_.destroy(graph.launched.disown());
    if (waited != CUDA_SUCCESS) return waited;
  }
  graph.launched_in = stream.context;
  return graph.launched ? CUDA_SUCCESS : create_event(api_, graph.launched);
}

CUresult GraphLauncher::launch_known(Graph& graph, CUgraphExec executable, const Stream& stream,
                                     const OriginalCall& original) {
  Graph::Decision* decision = &decide(graph, stream.context);
  if (decision->forbidden) return launcher_.refuse(*decision->forbidden, launcher_.default_terms());
  // The graph is free if the scheduler holds neither its last launch nor work that its event nodes may need.
  const bool is_free =
      !events_.held_record(graph.launched.get()) && (!graph.has_events || scheduler_.is_idle());
  const bool is_too_large = decision->limits_pieces && !GraphPlan::fit_one_batch(decision->kernels);
  if (!decision->has_sliced && !is_too_large && is_free) {
    const Scheduler::DirectCall direct(scheduler_, stream, Scheduler::DirectCall::When::OnlyNow,
                                       Work::Waiter);
    if (direct && timer_.has_room(stream)) return launch_whole(graph, stream, original);
  }
  if (graph.obstacle.empty() && !decision->plan && !(decision->is_provisional && decision->nodes.empty())) {
    auto plan =
        GraphPlan::make(api_, stream.context, decision->nodes, decision->routes, decision->limits_pieces);
    if (plan) decision->plan = std::move(*plan);
    if (!plan) decision = &decide_after_failure(graph, stream.context, plan.error());
    if (decision->forbidden) return launcher_.refuse(*decision->forbidden, launcher_.default_terms());
  }
  if (decision->plan) return launch_plan(graph, stream);

  if (!graph.has_events && !graph.may_signal) return hold_whole(graph, executable, stream);

  // The driver must see the graph's events and semaphores before the program uses them again.
  const StallNotice notice("cuGraphLaunch", "the graph has events or semaphores, and cannot be taken apart");
  if (!is_free) scheduler_.wait_for_all();
  const Scheduler::DirectCall direct(scheduler_, stream, Scheduler::DirectCall::When::AfterWaiting,
                                     Work::Waiter);
  timer_.wait_for_room(stream);
  return launch_whole(graph, stream, original);
}

CUresult GraphLauncher::launch_whole(Graph& graph, const Stream& stream, const OriginalCall& original) {
  // The driver orders a graph's launch behind its earlier ones, but not behind launches of its pieces.
  CUresult result =
      graph.ran_in_pieces ? api_.cuStreamWaitEvent(stream.handle, graph.launched.get(), 0) : CUDA_SUCCESS;
  if (result == CUDA_SUCCESS) result = timer_.run(graph.decision->kernels, stream, original);
  if (result != CUDA_SUCCESS) return result;
  events_.before_record(graph.launched.get(), false);
  return api_.cuEventRecord(graph.launched.get(), stream.handle);
}

CUresult GraphLauncher::hold_whole(Graph& graph, CUgraphExec executable, const Stream& stream) {
  graph.was_held = graph.was_held_whole = true;
  Operations operations;
  operations.push_back(events_.wait(graph.launched.get(), stream));
  operations.push_back(std::make_unique<HeldWhole>(*this, graph, executable));
  operations.push_back(events_.record(graph.launched.get(), stream));
  return scheduler_.submit(stream, operations);
}

CUresult GraphLauncher::launch_plan(Graph& graph, const Stream& stream) {
  const std::shared_ptr<const GraphPlan>& plan = graph.decision->plan;
  Operations operations;
  operations.push_back(events_.wait(graph.launched.get(), stream));
  for (const GraphPlan::Step& step : plan->steps()) {
    if (const auto* sliced = std::get_if<GraphPlan::Sliced>(&step)) {
      operations.push_back(
          launcher_.hold(sliced->kernel, sliced->route, launcher_.default_terms(), sliced->launch));
    } else if (const auto* node = std::get_if<GraphPlan::Event>(&step)) {
      operations.push_back(node->records ? events_.record(node->event, stream)
                                         : events_.wait(node->event, stream));
    } else {
      operations.push_back(std::make_unique<HeldPiece>(api_, timer_, plan, std::get<GraphPlan::Piece>(step)));
    }
  }
  operations.push_back(events_.record(graph.launched.get(), stream));
  graph.ran_in_pieces = true;
  const CUresult result = scheduler_.submit(stream, operations);
  // Another process may query a shared event as soon as this call returns, so the driver must have its
  // record.
  for (const GraphPlan::Step& step : plan->steps()) {
    const auto* node = std::get_if<GraphPlan::Event>(&step);
    if (node && node->records && events_.is_shared(node->event))
      events_.publish_record(node->event, "cuGraphLaunch");
  }
  return result;
}

}  // namespace longhaul::runtime
