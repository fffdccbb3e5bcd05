// Programs in which work waits on the device for the host or for another stream.
#pragma once

#include "wait_harness.cuh"

// prepare() has loaded the kernel through the CUDA runtime, and another module's end must not hide that.
// This case comes first, before other cases ask for more kernels.
CASE(Once, value_wait_before_a_producer_of_the_runtime) {
  const ManyStreams streams;
  Word* flag = host_words();
  CUmodule module = nullptr;
  OK(DRIVER(cuModuleLoadData)(&module, kEmptyModule));
  OK(DRIVER(cuModuleUnload)(module));
  OK(wait_for_value(streams[0], flag));
  OK(launch(lengthy(flag, 1), streams[1]));
  OK(cudaDeviceSynchronize());
}

// The host sets the flag only after the first launch of `produce` has returned.
template <class Wait>
void launch_while_waiting(const Wait& wait) {
  const Stream stream(cudaStreamNonBlocking);
  const TaskModule module(true);
  Word *flag = host_words(), *word = host_words();
  wait(module, stream, flag);
  OK(launch(module.produce, {word, 1, kLongTicks}, stream));
  OK(launch(module.produce, {word, 2}, stream));
  set(flag);
  OK(cudaDeviceSynchronize());
  EQUAL(peek(word), after_task(1, 2));
}

CASE(Once, first_launch_behind_a_value_wait) {
  launch_while_waiting(
      [](const TaskModule&, cudaStream_t stream, Word* flag) { OK(wait_for_value(stream, flag)); });
}

CASE(Once, first_launch_behind_a_host_function) {
  launch_while_waiting(
      [](const TaskModule&, cudaStream_t stream, Word* flag) { OK(wait_in_host_function(stream, flag)); });
}

CASE(Once, first_launch_behind_a_destroyed_stream) {
  launch_while_waiting([](const TaskModule& module, cudaStream_t stream, Word* flag) {
    const Stream doomed(cudaStreamNonBlocking);
    const cudaEvent_t event = new_event();
    OK(launch(module.whole_consume, consumer_of(flag, host_words(), 1), doomed));
    OK(cudaEventRecord(event, doomed));
    OK(cudaStreamWaitEvent(stream, event));
  });
}

CASE(Once, first_launch_of_a_graph_behind_a_value_wait) {
  const Stream stream(cudaStreamNonBlocking);
  const TaskModule module(true);
  Word *flag = host_words(), *word = host_words();
  const cudaGraphExec_t executable = graph_of(module.produce, {word, 1, kLongTicks});
  OK(cudaGraphUpload(executable, stream));
  OK(wait_for_value(stream, flag));
  for (int i = 0; i < 2; ++i) OK(cudaGraphLaunch(executable, stream));
  set(flag);
  OK(cudaDeviceSynchronize());
  EQUAL(peek(word), after_task(1, 1));
  OK(cudaGraphExecDestroy(executable));
}

// The consumer starts before the producer's first launch.
inline void consume_first(bool crowded, unsigned launches) {
  const ManyStreams streams;
  const TaskModule module(crowded);
  Word *flag = host_words(), *word = host_words();
  OK(launch(module.whole_consume, consumer_of(flag, word, 1), streams[0]));
  for (unsigned i = 1; i < launches; ++i)
    OK(launch(module.produce, {host_words(), 1, kLongTicks}, streams[1]));
  OK(launch(module.produce, {host_words(), 1, kLongTicks, flag}, streams[1]));
  OK(cudaDeviceSynchronize());
  EQUAL(peek(word), after_task(0, 1, 1));
}

CASE(Once, consumer_before_a_loaded_producer) { consume_first(false, 1); }

// The warm-up is provably short, so it needs no companion itself.
CASE(Once, consumer_before_a_producer_that_was_warmed_up) {
  const ManyStreams streams;
  const TaskModule module;
  Word *flag = host_words(), *word = host_words();
  OK(launch(module.produce, {host_words(), 1}, streams[1]));
  OK(cudaDeviceSynchronize());
  OK(launch(module.whole_consume, consumer_of(flag, word, 1), streams[0]));
  OK(launch(module.produce, {host_words(), 1, kLongTicks, flag}, streams[1]));
  OK(cudaDeviceSynchronize());
  EQUAL(peek(word), after_task(0, 1, 1));
}

// The producer is long, so the waiters are issued while it has slices left. `wait` makes a stream wait for
// it.
template <class Wait>
void produce_first(Word* flag, unsigned waiting_streams, const Wait& wait, unsigned ticks = kVeryLongTicks) {
  const ManyStreams streams;
  const TaskModule module;
  Word* words = host_words(ManyStreams::kCount);
  const Task producer = {words, 1, ticks, flag};
  OK(launch(module.produce, producer, streams[0]));
  AWAIT(peek(producer.started) != 0);
  for (unsigned i = 1; i <= waiting_streams; ++i) {
    wait(module, streams[i]);
    OK(launch(module.produce, {words + i, 2, 0, host_words(), flag}, streams[i]));
  }
  OK(cudaDeviceSynchronize());
  for (unsigned i = 1; i <= waiting_streams; ++i) EQUAL(peek(words + i), after_task(0, 2, 1));
}

CASE(Once, many_value_waits_behind_a_producer) {
  for (Word* flag : {host_words(), device_words()}) {
    produce_first(flag, ManyStreams::kCount - 1,
                  [&](const TaskModule&, cudaStream_t stream) { OK(wait_for_value(stream, flag)); });
  }
}

CASE(Once, many_spinning_kernels_behind_a_producer) {
  Word* flag = host_words();
  produce_first(flag, ManyStreams::kCount - 1, [&](const TaskModule& module, cudaStream_t stream) {
    OK(launch(module.whole_consume, consumer_of(flag, host_words(), 1), stream));
  });
}

// A graph waits for the producer only for some seconds, so this producer is shorter.
CASE(Once, many_spinning_graphs_behind_a_producer) {
  Word* flag = host_words();
  produce_first(
      flag, ManyStreams::kCount - 1,
      [&](const TaskModule& module, cudaStream_t stream) {
        const cudaGraphExec_t executable = graph_of(module.whole_consume, consumer_of(flag, host_words(), 1));
        OK(cudaGraphLaunch(executable, stream));
        OK(cudaGraphExecDestroy(executable));
      },
      kVeryLongTicks / 5);
}

CASE(Once, many_host_functions_behind_a_producer) {
  Word* flag = host_words();
  produce_first(flag, ManyStreams::kCount - 1,
                [&](const TaskModule&, cudaStream_t stream) { OK(wait_in_host_function(stream, flag)); });
}

CASE(Once, filling_kernel_behind_a_producer) {
  Word* flag = host_words();
  produce_first(flag, 1, [&](const TaskModule& module, cudaStream_t stream) {
    OK(launch(module.whole_consume, consumer_of(flag, host_words(), 1), stream, module.filling_blocks));
  });
}

CASE(Once, load_while_a_kernel_spins_on_a_producer) {
  Word* flag = host_words();
  produce_first(flag, 1, [&](const TaskModule& module, cudaStream_t stream) {
    OK(launch(module.whole_consume, consumer_of(flag, host_words(), 1), stream));
    const TaskModule another;
  });
}

// The cases below take seconds. They show what longhaul does when it cannot keep out of the way.

CASE(Alone, consumer_before_an_unloaded_producer) { consume_first(true, 20); }

// The host sets the flag only when the launch has ended or failed.
CASE(Alone, launch_beside_a_value_wait) {
  const ManyStreams streams;
  const TaskModule module(true);
  Word* flag = host_words();
  OK(wait_for_value(streams[0], flag));
  OK(launch(module.produce, {host_words(), 1, kLongTicks}, streams[1]));
  AWAIT(cudaStreamQuery(streams[1]) != cudaErrorNotReady);
  set(flag);
  OK(cudaDeviceSynchronize());
}

// The legacy stream once had an unsliced kernel, and a query of it covers the stream that waits.
CASE(Alone, unloaded_producer_among_blocking_streams) {
  const Stream waiting(cudaStreamDefault), producing(cudaStreamDefault);
  const TaskModule module(true);
  Word *flag = host_words(), *open = host_words();
  set(open);
  OK(launch(module.whole_consume, consumer_of(open, host_words(), 1), cudaStreamLegacy));
  OK(cudaDeviceSynchronize());
  OK(wait_for_value(waiting, flag));
  OK(launch(module.produce, {host_words(), 1, kLongTicks, flag}, producing));
  OK(cudaDeviceSynchronize());
}

// The job cannot spin, but it cannot start either until the kernel that could fill the device has run.
CASE(Alone, job_behind_a_wait_for_a_filling_kernel) {
  const ManyStreams streams;
  const TaskModule module;
  Word *flag = host_words(), *open = host_words();
  set(open);
  OK(wait_for_value(streams[0], flag));
  OK(launch(module.produce, {host_words(), 1, kLongTicks}, streams[0]));
  OK(launch(module.whole_consume, {host_words(), 1, 0, flag, open, open}, streams[1], module.filling_blocks));
  OK(cudaDeviceSynchronize());
}

// The job spins on a kernel that could fill the device, which must therefore not wait for the job for ever.
CASE(Alone, job_spins_on_a_filling_kernel) {
  const ManyStreams streams;
  const TaskModule module;
  Word *flag = host_words(), *open = host_words(), *word = host_words();
  set(open);
  OK(launch(module.consume, consumer_of(flag, word, 1), streams[0]));
  OK(launch(module.whole_consume, {host_words(), 1, 0, flag, open, open}, streams[1], module.filling_blocks));
  AWAIT(peek(word) != 0);
  OK(cudaDeviceSynchronize());
}

CASE(Alone, every_hardware_queue_is_blocked) {
  const ManyStreams streams;
  const TaskModule module;
  Word* flag = host_words();
  for (unsigned i = 1; i < ManyStreams::kCount; ++i) OK(wait_for_value(streams[i], flag));
  OK(launch(module.produce, {host_words(), 1, kLongTicks}, streams[0]));
  usleep(3200000);
  cudaStreamQuery(streams[0]);
  set(flag);
  OK(cudaDeviceSynchronize());
}

// Returns how many ticks last for `seconds`.
inline unsigned ticks_of(double seconds) { return seconds * 1e9 / kTickNs; }

// The producer's PTX could spin, and it outlasts longhaul's patience, but it can be seen to advance.
CASE(Alone, filling_kernel_behind_a_long_producer_that_could_spin) {
  const ManyStreams streams;
  const TaskModule module;
  Word *flag = host_words(), *open = host_words(), *word = host_words();
  set(open);
  const Task producer = {host_words(), 1, ticks_of(2.6), flag, open, open};
  OK(launch(module.consume, producer, streams[0]));
  AWAIT(peek(producer.started) != 0);
  OK(launch(module.whole_consume, consumer_of(flag, word, 1), streams[1], module.filling_blocks));
  sleep(2);
  OK(cudaDeviceSynchronize());
  EQUAL(peek(word), after_task(0, 1, 1));
}

// `obstruct` keeps a job from running until the flag is set, which happens after `seconds`.
template <class Obstruct>
void starve_a_job(double seconds, const Obstruct& obstruct) {
  const ManyStreams streams;
  const TaskModule module;
  Word* flag = host_words();
  OK(launch(module.consume, consumer_of(flag, host_words(), 1), streams[0]));
  std::thread release([&] {
    usleep(seconds * 1e6);
    set(flag);
  });
  obstruct(module, streams[1], flag);
  release.join();
  OK(cudaDeviceSynchronize());
}

CASE(Alone, filling_kernel_starves_a_job_that_spins) {
  starve_a_job(7, [](const TaskModule& module, cudaStream_t stream, Word* flag) {
    OK(launch(module.whole_consume, consumer_of(flag, host_words(), 1), stream, module.filling_blocks));
  });
}

// The driver waits for all work before it gives the threads more local memory. A launch that is held gets
// stuck in one of longhaul's threads, and not in the program's.
inline void grow_local_memory_beside_a_job(bool is_held) {
  CUmodule large = nullptr;
  CUfunction kernel = nullptr;
  const std::string text = kEmptyModule + std::string(R"(.visible .entry large() {
  .local .b8 room[8192]; .reg .u64 id; mov.u64 id, %gridid; st.volatile.local.u8 [room+8191], id; ret; })");
  OK(DRIVER(cuModuleLoadData)(&large, text.c_str()));
  OK(DRIVER(cuModuleGetFunction)(&kernel, large, "large"));
  starve_a_job(7, [&](const TaskModule& module, cudaStream_t stream, Word* flag) {
    const Stream other(cudaStreamNonBlocking);
    OK(launch(module.whole_consume, consumer_of(flag, host_words(), 1), stream));
    if (is_held) OK(launch(module.produce, {host_words(), 1, kLongTicks}, other));
    OK(DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, other, nullptr, nullptr));
  });
}

CASE(Alone, launch_that_grows_local_memory_starves_a_job) { grow_local_memory_beside_a_job(false); }
CASE(Alone, held_launch_that_grows_local_memory_starves_a_job) { grow_local_memory_beside_a_job(true); }
