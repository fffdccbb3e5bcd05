// Stream capture, and jobs in graphs.
#pragma once

#include "harness.cuh"

struct KernelNode {
  explicit KernelNode(const Step& given) : arguments(given) {}
  operator const cudaKernelNodeParams*() const { return &parameters; }

  Step arguments;
  void* pointer = &arguments;
  cudaKernelNodeParams parameters = {reinterpret_cast<void*>(step), 1, 1, 0, &pointer};
};

// Builds a graph in which each node follows the one before.
struct Chain {
  Chain() { OK(cudaGraphCreate(&graph, 0)); }

  template <class Add, class... Parameters>
  cudaGraphNode_t then(Add add, const Parameters&... parameters) {
    const cudaGraphNode_t before = last;
    OK(add(&last, graph, before != nullptr ? &before : nullptr, before != nullptr ? 1 : 0, parameters...));
    return last;
  }
  cudaGraphNode_t then(const Step& next) { return then(cudaGraphAddKernelNode, KernelNode(next)); }
  cudaGraphNode_t then_on_host(Word* word, Word digit) {
    const cudaHostNodeParams host = {append_on_host, host_step(word, digit)};
    return then(cudaGraphAddHostNode, &host);
  }
  cudaGraphNode_t then_copy(Word* to, const Word* from) {
    return then(cudaGraphAddMemcpyNode1D, to, from, sizeof(Word), cudaMemcpyDefault);
  }

  cudaGraph_t graph = nullptr;
  cudaGraphNode_t last = nullptr;
};

inline cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable = nullptr;
  OK(cudaGraphInstantiate(&executable, graph, 0));
  return executable;
}

inline cudaGraph_t end_capture(cudaStream_t stream, std::size_t wanted_nodes) {
  cudaGraph_t graph = nullptr;
  std::size_t nodes = 0;
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphGetNodes(graph, nullptr, &nodes));
  EQUAL(nodes, wanted_nodes);
  return graph;
}

// The earlier work runs during the capture, and must stay out of the graph.
CASE(Shared, capture_begins_behind_a_job) {
  const Stream stream;
  Word* word = host_words();
  Gate* gate = hold(word, stream);
  OK(launch(lengthy(word, 2), stream));
  OK(launch_stubborn(word, 3, stream));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  OK(launch(lengthy(word, 4), stream));
  open(gate);
  AWAIT(peek(word) == 123);
  OK(launch(brief(word, 5), stream));
  OK(cudaGraphLaunch(instantiate(end_capture(stream, 2)), stream));
  OK(cudaStreamSynchronize(stream));
  EQUAL(peek(word), 12345);
}

CASE(Shared, capture_ends_behind_a_job) {
  const Stream stream;
  Word* word = host_words();
  Gate* gate = hold(word, stream);
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  OK(launch(lengthy(word, 3), stream));
  const cudaGraph_t graph = end_capture(stream, 1);
  OK(launch(brief(word, 2), stream));
  OK(cudaGraphLaunch(instantiate(graph), stream));
  RELEASE(gate, stream, word, 123);
}

CASE(Shared, capture_is_joined_by_a_stream_with_a_job) {
  const Stream origin, branch(cudaStreamNonBlocking);
  const cudaEvent_t forked = new_event(), joined = new_event();
  Word* word = host_words();
  Gate* gate = hold(word, branch);
  OK(launch(lengthy(word, 2), branch));
  OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  OK(launch(lengthy(word, 3), origin));
  OK(cudaEventRecord(forked, origin));
  OK(cudaStreamWaitEvent(branch, forked));
  OK(launch(lengthy(word, 4), branch));
  open(gate);
  AWAIT(peek(word) == 12);
  OK(cudaEventRecord(joined, branch));
  OK(cudaStreamWaitEvent(origin, joined));
  OK(cudaGraphLaunch(instantiate(end_capture(origin, 2)), branch));
  OK(cudaStreamSynchronize(branch));
  EQUAL(peek(word), 1234);
}

CASE(Shared, graph_captured) {
  const Stream stream, branch(cudaStreamNonBlocking);
  const cudaEvent_t event = new_event();
  Word *word = host_words(), *device = device_words(), *seen = host_words();
  Gate* gate = new_gate();
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  OK(cudaMemsetAsync(device, 0, sizeof(Word), stream));
  OK(cudaEventRecord(event, stream));
  OK(cudaStreamWaitEvent(branch, event));
  OK(launch(gated(word, 1, gate), stream));
  OK(launch(lengthy(device, 7), branch));
  OK(cudaEventRecord(event, branch));
  OK(cudaStreamWaitEvent(stream, event));
  OK(copy(seen, device, stream));
  OK(cudaLaunchHostFunc(stream, append_on_host, host_step(word, 2)));
  OK(launch_stubborn(word, 3, stream));
  const cudaGraphExec_t executable = instantiate(end_capture(stream, 6));
  OK(cudaGraphLaunch(executable, stream));
  settle(gate);
  RETURNS(cudaStreamQuery(stream), cudaErrorNotReady);
  OK(launch(lengthy(word, 4), stream));
  OK(cudaGraphLaunch(executable, stream));
  RELEASE(gate, stream, word, 1234123);
  EQUAL(*seen, 7);
}

// The nodes are added last to first, so only the edges give the order.
CASE(Shared, graph_built_by_hand) {
  const Stream stream;
  Word *word = host_words(), *device = device_words();
  Gate* gate = new_gate();
  Chain end;
  const cudaGraphNode_t middle = end.then(cudaGraphAddEmptyNode);
  end.then_copy(word, device);
  end.then_on_host(word, 3);
  const cudaGraphNode_t cooperative = end.then(lengthy(word, 4));
  cudaKernelNodeAttrValue value = {};
  value.cooperative = 1;
  OK(cudaGraphKernelNodeSetAttribute(cooperative, cudaKernelNodeAttributeCooperative, &value));
  Chain start = end;
  start.last = nullptr;
  start.then(gated(device, 1, gate));
  const cudaMemsetParams fill = {device, 0, 5, sizeof(Word), 1, 1};
  start.then(cudaGraphAddMemsetNode, &fill);
  start.then(lengthy(device, 2));
  OK(cudaGraphAddDependencies(end.graph, &start.last, &middle, nullptr, 1));
  OK(cudaGraphLaunch(instantiate(end.graph), stream));
  settle(gate);
  OK(launch(brief(word, 5), stream));
  RELEASE(gate, stream, word, 52345);
}

CASE(Shared, graph_with_child_graphs) {
  const Stream stream;
  Word* word = host_words();
  Gate* gate = new_gate();
  Chain inner, child, parent;
  inner.then(gated(word, 1, gate));
  child.then(cudaGraphAddChildGraphNode, inner.graph);
  child.then(lengthy(word, 2));
  parent.then(cudaGraphAddChildGraphNode, child.graph);
  parent.then_on_host(word, 3);
  parent.then(cudaGraphAddChildGraphNode, child.graph);
  cudaGraph_t clone = nullptr;
  OK(cudaGraphClone(&clone, parent.graph));
  for (const Chain& chain : {inner, child, parent}) OK(cudaGraphDestroy(chain.graph));
  OK(cudaGraphLaunch(instantiate(clone), stream));
  settle(gate);
  RELEASE(gate, stream, word, 12312);
}

CASE(Shared, graph_with_event_nodes) {
  const Stream stream, before(cudaStreamNonBlocking), after(cudaStreamNonBlocking);
  const cudaEvent_t in = new_event(), out = new_event();
  Word* word = host_words();
  Chain chain;
  chain.then(cudaGraphAddEventWaitNode, in);
  chain.then(lengthy(word, 2));
  chain.then(cudaGraphAddEventRecordNode, out);
  const cudaGraphExec_t executable = instantiate(chain.graph);
  Gate* gate = hold(word, before);
  OK(cudaEventRecord(in, before));
  OK(cudaGraphLaunch(executable, stream));
  RETURNS(cudaEventQuery(out), cudaErrorNotReady);
  OK(cudaStreamWaitEvent(after, out));
  OK(launch(brief(word, 3), after));
  RELEASE(gate, after, word, 123);
}

// Launches the graph behind a job, changes it, and launches it again. Only the second launch may change.
template <class Change>
void check_update(const Chain& chain, Word* word, Word wanted, const Change& change) {
  const Stream stream;
  const cudaGraphExec_t executable = instantiate(chain.graph);
  Gate* gate = hold(word, stream);
  OK(cudaGraphLaunch(executable, stream));
  change(executable);
  OK(cudaGraphLaunch(executable, stream));
  RELEASE(gate, stream, word, wanted);
}

CASE(Shared, graph_kernel_and_host_nodes_updated) {
  Word* word = host_words();
  Chain chain;
  const cudaGraphNode_t kernel = chain.then(lengthy(word, 2)), host = chain.then_on_host(word, 3);
  const cudaGraphNode_t swapped = chain.then(lengthy(word, 4));
  check_update(chain, word, 1234567, [&](cudaGraphExec_t executable) {
    OK(cudaGraphExecKernelNodeSetParams(executable, kernel, KernelNode(lengthy(word, 5))));
    const cudaHostNodeParams call = {append_on_host, host_step(word, 6)};
    OK(cudaGraphExecHostNodeSetParams(executable, host, &call));
    Word digit = 7;
    void* pointers[] = {&word, &digit};
    const cudaKernelNodeParams other = {reinterpret_cast<void*>(stubborn), 1, 1, 0, pointers};
    OK(cudaGraphExecKernelNodeSetParams(executable, swapped, &other));
    // This must not change the executable graph.
    OK(cudaGraphKernelNodeSetParams(kernel, KernelNode(lengthy(word, 9))));
  });
}

CASE(Shared, graph_copy_and_fill_nodes_updated) {
  Word *word = host_words(), *device = device_words(), *seen = host_words(2);
  cudaMemsetParams fill = {device, 0, 5, sizeof(Word), 1, 1};
  Chain chain;
  const cudaGraphNode_t filling = chain.then(cudaGraphAddMemsetNode, &fill);
  chain.then(lengthy(device, 2));
  const cudaGraphNode_t copying = chain.then_copy(seen, device);
  check_update(chain, word, 1, [&](cudaGraphExec_t executable) {
    fill.value = 6;
    OK(cudaGraphExecMemsetNodeSetParams(executable, filling, &fill));
    OK(cudaGraphExecMemcpyNodeSetParams1D(executable, copying, seen + 1, device, sizeof(Word),
                                          cudaMemcpyDefault));
  });
  EQUAL(seen[0] * 100 + seen[1], 5262);
}

CASE(Shared, graph_child_and_event_nodes_updated) {
  const cudaEvent_t first = new_event(), second = new_event();
  Word* word = host_words();
  Chain child, other, chain;
  child.then(lengthy(word, 2));
  other.then(lengthy(word, 3));
  const cudaGraphNode_t nested = chain.then(cudaGraphAddChildGraphNode, child.graph);
  const cudaGraphNode_t record = chain.then(cudaGraphAddEventRecordNode, first);
  check_update(chain, word, 123, [&](cudaGraphExec_t executable) {
    OK(cudaGraphExecChildGraphNodeSetParams(executable, nested, other.graph));
    OK(cudaGraphExecEventRecordNodeSetEvent(executable, record, second));
  });
  float milliseconds = 0;
  OK(cudaEventElapsedTime(&milliseconds, first, second));
  REQUIRE(milliseconds * 1e6 > (kLongTicks - 1.0) * kTickNs);
}

// A refused update changes nothing, and the executable still answers to its first graph's nodes.
CASE(Shared, graph_updated_whole) {
  Word* word = host_words();
  Chain chain, other, longer;
  chain.then(lengthy(word, 2));
  chain.then(brief(word, 3));
  other.then(brief(word, 4));
  other.then(brief(word, 9));
  for (int i = 0; i < 3; ++i) longer.then(brief(word, 9));
  check_update(chain, word, 12345, [&](cudaGraphExec_t executable) {
    cudaGraphExecUpdateResultInfo info;
    OK(cudaGraphExecUpdate(executable, other.graph, &info));
    OK(cudaGraphDestroy(other.graph));
    RETURNS(cudaGraphExecUpdate(executable, longer.graph, &info), cudaErrorGraphExecUpdateFailure);
    cudaGetLastError();
    OK(cudaGraphExecKernelNodeSetParams(executable, chain.last, KernelNode(lengthy(word, 5))));
  });
}

CASE(Shared, graph_node_disabled) {
  Word* word = host_words();
  Chain chain;
  chain.then(lengthy(word, 2));
  const cudaGraphNode_t middle = chain.then(lengthy(word, 3));
  chain.then(brief(word, 4));
  check_update(chain, word, 123424, [&](cudaGraphExec_t executable) {
    unsigned enabled = 1;
    OK(cudaGraphNodeSetEnabled(executable, middle, 0));
    OK(cudaGraphExecKernelNodeSetParams(executable, middle, KernelNode(lengthy(word, 9))));
    OK(cudaGraphNodeGetEnabled(executable, middle, &enabled));
    EQUAL(enabled, 0);
  });
}

CASE(Shared, graph_updated_and_destroyed_while_running) {
  const Stream stream;
  Word* word = host_words();
  Gate* gate = new_gate();
  Chain chain;
  chain.then(gated(word, 1, gate));
  chain.then(lengthy(word, 2));
  const cudaGraphExec_t executable = instantiate(chain.graph);
  OK(cudaGraphLaunch(executable, stream));
  settle(gate);
  OK(cudaGraphExecKernelNodeSetParams(executable, chain.last, KernelNode(lengthy(word, 3))));
  OK(cudaGraphLaunch(executable, stream));
  OK(cudaGraphDestroy(chain.graph));
  OK(cudaGraphExecDestroy(executable));
  RELEASE(gate, stream, word, 1213);
}

// Launches of one executable follow each other.
CASE(Shared, graph_on_two_streams) {
  const Stream stream, other(cudaStreamNonBlocking);
  Word* word = host_words();
  Chain chain;
  chain.then(lengthy(word, 2));
  chain.then(brief(word, 3));
  const cudaGraphExec_t executable = instantiate(chain.graph);
  Gate* gate = hold(word, stream);
  OK(cudaGraphLaunch(executable, stream));
  OK(cudaGraphLaunch(executable, other));
  OK(launch(brief(word, 4), other));
  RELEASE(gate, other, word, 123234);
}

CASE(Shared, graph_without_kernels_behind_a_job) {
  Word* word = host_words();
  Chain chain;
  chain.then_on_host(word, 2);
  check_update(chain, word, 123, [&](cudaGraphExec_t executable) {
    const cudaHostNodeParams call = {append_on_host, host_step(word, 3)};
    OK(cudaGraphExecHostNodeSetParams(executable, chain.last, &call));
  });
}
