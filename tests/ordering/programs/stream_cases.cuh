// Work behind a job on its own stream, and events.
#pragma once

#include <functional>

#include "harness.cuh"

CASE(Shared, launches) {
  const Stream stream;
  Word* word = host_words();
  Gate* gate = hold(word, stream);
  OK(launch(brief(word, 2), stream));
  OK(launch(lengthy(word, 3), stream));
  Step arguments = lengthy(word, 4);
  void* pointers[] = {&arguments};
  OK(cudaLaunchCooperativeKernel(step, 1, 1, pointers, 0, stream));
  const cudaLaunchConfig_t config = {1, 1, 0, stream};
  OK(cudaLaunchKernelEx(&config, step, lengthy(word, 5)));
  arguments.digit = 9;
  RELEASE(gate, stream, word, 12345);
}

CASE(Shared, more_blocks_than_fit) {
  const Stream stream;
  int multiprocessors = 0, resident = 0;
  OK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, step, 1, 0));
  const unsigned blocks = multiprocessors * resident + 3;
  Word *count = device_words(), *seen = host_words();
  Gate* gate = new_gate();
  OK(launch(gated(count, 1, gate), stream, blocks));
  settle(gate);
  OK(launch(brief(count, 7), stream));
  OK(copy(seen, count, stream));
  RELEASE(gate, stream, seen, blocks * 10 + 7);
}

CASE(Shared, unsliceable_kernel_between) {
  const Stream stream;
  Word *word = host_words(), *argument = word, digit = 2;
  Gate* gate = hold(word, stream);
  void* pointers[] = {&argument, &digit};
  OK(cudaLaunchKernel(stubborn, 1, 1, pointers, 0, stream));
  OK(launch(lengthy(word, 3), stream));

  struct {
    Word* word;
    Word digit;
  } packed = {word, 4};
  std::size_t bytes = sizeof(Word*) + sizeof(Word);
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                   CU_LAUNCH_PARAM_END};
  cudaFunction_t function = nullptr;
  OK(cudaGetFuncBySymbol(&function, reinterpret_cast<void*>(stubborn)));
  OK(DRIVER(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, extra));
  packed = {argument = nullptr, digit = 9};
  RELEASE(gate, stream, word, 1234);
}

// The source of a pinned copy is read when the copy runs, not when it is asked for.
CASE(Shared, pinned_copies) {
  const Stream stream;
  Word *word = device_words(), *source = host_words(), *seen = host_words(2);
  Gate* gate = hold(word, stream);
  OK(copy(seen, word, stream));
  OK(launch(lengthy(source, 2), stream));
  OK(cudaMemcpyAsync(word, source, sizeof(Word), cudaMemcpyHostToDevice, stream));
  OK(launch(lengthy(word, 3), stream));
  OK(cudaMemcpyAsync(seen + 1, word, sizeof(Word), cudaMemcpyDeviceToHost, stream));
  RELEASE(gate, stream, seen, 1);
  EQUAL(seen[1], 23);
}

CASE(Shared, pageable_source_is_reused) {
  const Stream stream;
  Word *words = device_words(2), *seen = host_words(2);
  Gate* gate = hold(words, stream);
  Word source = 5;
  OK(cudaMemcpyAsync(words, &source, sizeof source, cudaMemcpyHostToDevice, stream));
  source = 6;
  OK(copy(words + 1, &source, stream));
  *static_cast<volatile Word*>(&source) = 9;
  OK(launch(brief(words, 2), stream));
  OK(copy(seen, words, stream, 2));
  RELEASE(gate, stream, seen, 52);
  EQUAL(seen[1], 6);
}

CASE(Shared, copies_that_wait) {
  const Stream stream;
  Word *word = device_words(), seen = 0;
  OK(launch(lengthy(word, 1), stream));
  OK(copy(&seen, word, stream));
  OK(cudaStreamSynchronize(stream));
  EQUAL(seen, 1);
  OK(launch(lengthy(word, 2), stream));
  OK(cudaMemcpy(&seen, word, sizeof seen, cudaMemcpyDeviceToHost));
  EQUAL(seen, 12);
  OK(launch(lengthy(word, 3), stream));
  OK(cudaMemcpy(word, &seen, sizeof seen, cudaMemcpyHostToDevice));
  OK(launch(lengthy(word, 4), stream));
  OK(cudaMemcpy(&seen, word, sizeof seen, cudaMemcpyDefault));
  EQUAL(seen, 124);
}

// Within the device, even the calls without "Async" return at once.
CASE(Shared, device_copies) {
  const Stream stream;
  Word *words = device_words(4), *seen = host_words(4);
  Gate* gate = hold(words, stream);
  OK(cudaMemcpyAsync(words + 1, words, sizeof(Word), cudaMemcpyDeviceToDevice, stream));
  OK(launch(lengthy(words + 1, 2), stream));
  OK(cudaMemcpy(words + 2, words + 1, sizeof(Word), cudaMemcpyDeviceToDevice));
  OK(launch(lengthy(words + 2, 3), stream));
  OK(cudaMemcpy(words + 3, words + 2, sizeof(Word), cudaMemcpyDefault));
  OK(copy(seen, words + 3, stream));
  RELEASE(gate, stream, seen, 123);
}

CASE(Shared, copies_of_rows) {
  const Stream stream;
  Word *from = device_words(8), *to = device_words(8), *seen = host_words(4);
  Gate* gate = hold(from + 4, stream);
  OK(cudaMemcpy2DAsync(to, 8, from, 16, 4, 2, cudaMemcpyDeviceToDevice, stream));
  OK(launch(lengthy(to + 2, 2), stream));
  cudaMemcpy3DParms layers = {};
  layers.srcPtr = {to, 8, 4, 2};
  layers.dstPtr = {seen, 4, 4, 2};
  layers.extent = {4, 2, 2};
  layers.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3DAsync(&layers, stream));
  layers = {};
  RELEASE(gate, stream, seen + 1, 12);
}

CASE(Shared, memsets) {
  const Stream stream;
  Word *words = device_words(8), *seen = host_words(8);
  Gate* gate = hold(words, stream);
  OK(cudaMemsetAsync(words, 7, 1, stream));
  OK(launch(lengthy(words + 1, 1), stream));
  OK(cudaMemset(words + 1, 8, 1));
  OK(launch(lengthy(words + 6, 1), stream));
  OK(cudaMemset2DAsync(words + 2, 16, 9, 1, 2, stream));
  OK(copy(seen, words, stream, 8));
  RELEASE(gate, stream, seen, 7);
  EQUAL(seen[1] * 100 + seen[2] * 10 + seen[6], 899);
}

// The work follows launches of a kernel that has been brief so far, and the last of those launches is long.
CASE(Shared, memsets_between_brief_kernels) {
  const Stream stream;
  Word *words = device_words(4), *seen = host_words(4);
  for (int round = 0; round < 3; ++round) {
    OK(launch(brief(words, 1), stream));
    OK(cudaStreamSynchronize(stream));
  }
  const auto address = reinterpret_cast<CUdeviceptr>(words);
  OK(launch(brief(words + 1, 1), stream));
  OK(DRIVER(cuMemsetD32Async)(address + 4, 2, 2, stream));
  OK(launch(brief(words + 1, 3), stream));
  OK(DRIVER(cuMemsetD16Async)(address + 10, 0x0100, 2, stream));
  Gate* gate = hold(words, stream);
  OK(cudaMemsetAsync(words, 4, 1, stream));
  OK(launch(brief(words, 5), stream));
  OK(copy(seen, words, stream, 4));
  RELEASE(gate, stream, seen, ((1111 & ~255) | 4) * 10 + 5);
  EQUAL(seen[1], 23);
  EQUAL(seen[2], 0x01000002);
  EQUAL(seen[3], 0x0100);
}

CASE(Shared, callbacks) {
  const Stream stream;
  Word* word = host_words();
  Gate* gate = hold(word, stream);
  OK(cudaLaunchHostFunc(stream, append_on_host, host_step(word, 2)));
  OK(launch(lengthy(word, 3), stream));
  OK(cudaStreamAddCallback(stream, append_in_callback, host_step(word, 4), 0));
  OK(launch(brief(word, 5), stream));
  RELEASE(gate, stream, word, 12345);
}

CASE(Shared, host_makes_no_further_call) {
  const Stream stream;
  Word* word = host_words();
  Gate* gate = hold(word, stream);
  OK(launch(lengthy(word, 2), stream));
  OK(cudaLaunchHostFunc(stream, append_on_host, host_step(word, 3)));
  open(gate);
  AWAIT(peek(word) == 123);
}

CASE(Shared, stream_ordered_allocation) {
  const Stream stream;
  Word *first = nullptr, *second = nullptr, *keeps_the_pool = nullptr, *seen = host_words(2);
  OK(cudaMallocAsync(&keeps_the_pool, sizeof(Word), stream));
  OK(cudaMallocAsync(&first, sizeof(Word), stream));
  OK(cudaMemsetAsync(first, 0, sizeof(Word), stream));
  Gate* gate = hold(first, stream);
  OK(copy(seen, first, stream));
  OK(cudaFreeAsync(first, stream));
  OK(cudaMallocAsync(&second, sizeof(Word), stream));
  OK(cudaMemsetAsync(second, 0, sizeof(Word), stream));
  OK(launch(lengthy(second, 2), stream));
  OK(copy(seen + 1, second, stream));
  OK(cudaFreeAsync(second, stream));
  OK(cudaFreeAsync(keeps_the_pool, stream));
  RELEASE(gate, stream, seen, 1);
  EQUAL(seen[1], 2);
}

CASE(Shared, stream_values) {
  const Stream stream;
  Word *word = host_words(), *flag = host_words(), *done = host_words();
  Gate* gate = hold(word, stream);
  OK(DRIVER(cuStreamWriteValue32)(stream, reinterpret_cast<CUdeviceptr>(done), 1, 0));
  OK(DRIVER(cuStreamWaitValue32)(stream, reinterpret_cast<CUdeviceptr>(flag), 1, CU_STREAM_WAIT_VALUE_EQ));
  OK(launch(lengthy(word, 2), stream));
  EQUAL(peek(done), 0);
  open(gate);
  AWAIT(peek(done) == 1);
  RETURNS(cudaStreamQuery(stream), cudaErrorNotReady);
  EQUAL(peek(word), 1);
  *flag = 1;
  OK(cudaStreamSynchronize(stream));
  EQUAL(peek(word), 12);
}

inline void launch_many(unsigned count, std::initializer_list<unsigned> long_ones) {
  const Stream stream;
  Word *word = device_words(), *lengths = host_words(count), *seen = host_words(), wanted = 0;
  for (const unsigned index : long_ones) lengths[index] = kLongTicks;
  for (unsigned i = 0; i < count; ++i) {
    Step next = brief(word, i % 7);
    next.more_ticks = lengths + i;
    OK(launch(next, stream));
    wanted = appended(wanted, i % 7);
  }
  OK(copy(seen, word, stream));
  OK(cudaStreamSynchronize(stream));
  EQUAL(*seen, wanted);
}

CASE(Shared, a_few_of_many_launches_run_long) { launch_many(80, {20, 21, 57, 79}); }

// Over a thousand come before a long one, and as many behind it.
CASE(Alone, thousands_of_launches) { launch_many(2400, {1150, 2399}); }

CASE(Shared, invalid_calls_fail_at_once) {
  const Stream stream;
  Word *word = host_words(), *device = device_words(8);
  const cudaEvent_t event = new_event();
  Step arguments = brief(word, 9);
  void* for_step[] = {&arguments};
  void* for_stubborn[] = {&word, &arguments.digit};
  const std::function<int()> mistakes[] = {
      [&] { return cudaLaunchKernel(step, 1, 2048, for_step, 0, stream); },
      [&] { return cudaLaunchKernel(step, 0, 1, for_step, 0, stream); },
      [&] { return cudaLaunchKernel(step, 1, 1, for_step, 1 << 20, stream); },
      [&] { return cudaLaunchCooperativeKernel(step, 1 << 20, 1, for_step, 0, stream); },
      [&] { return cudaLaunchKernel(stubborn, 1, 2048, for_stubborn, 0, stream); },
      [&] { return cudaLaunchKernel(stubborn, 1, 1, for_stubborn, 1 << 20, stream); },
      [&] { return cudaMemcpyAsync(device, device + 4, 1 << 30, cudaMemcpyDeviceToDevice, stream); },
      [&] { return cudaMemcpyAsync(nullptr, word, 4, cudaMemcpyHostToDevice, stream); },
      [&] { return cudaMemsetAsync(nullptr, 0, 4, stream); },
      [&] { return cudaMemsetAsync(device, 0, 1 << 30, stream); },
      [&] { return DRIVER(cuMemsetD32Async)(reinterpret_cast<CUdeviceptr>(device) + 1, 0, 1, stream); },
      [&] { return cudaEventRecord(nullptr, stream); },
      [&] { return cudaStreamWaitEvent(stream, nullptr); },
      [&] { return cudaStreamWaitEvent(stream, event, 64); },
      [&] { return cudaStreamAddCallback(stream, append_in_callback, nullptr, 1); },
      [&] { return cudaGraphLaunch(nullptr, stream); }};
  std::vector<int> when_idle;
  for (const auto& mistake : mistakes) when_idle.push_back(mistake());
  cudaGetLastError();
  Gate* gate = hold(word, stream);
  for (std::size_t i = 0; i < when_idle.size(); ++i) {
    const int status = mistakes[i]();
    if (status == 0 || status != when_idle[i] || *gave_up != 0) fprintf(stderr, "mistake %zu:\n", i);
    RETURNS(status, when_idle[i]);
    REQUIRE(status != 0);
  }
  cudaGetLastError();
  OK(launch(brief(word, 2), stream));
  RELEASE(gate, stream, word, 12);
}

CASE(Shared, queries) {
  const Stream stream;
  const cudaEvent_t before = new_event(), after = new_event();
  Word* word = host_words();
  float milliseconds = 0;
  OK(cudaEventRecord(before, stream));
  Gate* gate = hold(word, stream);
  RETURNS(cudaStreamQuery(stream), cudaErrorNotReady);
  OK(cudaEventRecord(after, stream));
  OK(cudaEventSynchronize(before));
  RETURNS(cudaEventQuery(after), cudaErrorNotReady);
  RETURNS(cudaEventElapsedTime(&milliseconds, before, after), cudaErrorNotReady);
  OK(launch(lengthy(word, 2), stream));
  open(gate);
  AWAIT(cudaEventQuery(after) != cudaErrorNotReady);
  REQUIRE(peek(word) != 0);
  AWAIT(cudaStreamQuery(stream) != cudaErrorNotReady);
  EQUAL(peek(word), 12);
}

CASE(Shared, event_times_span_the_job) {
  const Stream stream;
  const cudaEvent_t events[] = {new_event(), new_event(), new_event(cudaEventBlockingSync)};
  Word* word = host_words();
  OK(cudaEventRecord(events[0], stream));
  for (int i = 1; i <= 2; ++i) {
    OK(launch(lengthy(word, i, 8), stream));
    OK(cudaEventRecord(events[i], stream));
  }
  OK(cudaEventSynchronize(events[2]));
  EQUAL(peek(word), 12);
  for (int i = 1; i <= 2; ++i) {
    float milliseconds = 0;
    OK(cudaEventElapsedTime(&milliseconds, events[i - 1], events[i]));
    REQUIRE(milliseconds * 1e6 > 7.0 * kTickNs);
  }
}

CASE(Shared, event_is_reached_before_a_later_job_ends) {
  const Stream stream;
  const cudaEvent_t event = new_event();
  Word* word = host_words();
  Gate *first = hold(word, stream), *second = new_gate();
  OK(cudaEventRecord(event, stream));
  OK(launch(gated(word, 2, second), stream));
  open(first);
  OK(cudaEventSynchronize(event));
  EQUAL(peek(word), 1);
  open(second);
  OK(cudaStreamSynchronize(stream));
  EQUAL(peek(word), 12);
}

// A wait is for the record made before it, and a query for the latest.
CASE(Shared, event_recorded_again) {
  const Stream stream, waiter(cudaStreamNonBlocking), idle(cudaStreamNonBlocking);
  const cudaEvent_t event = new_event();
  Word* word = host_words();
  Gate* gate = hold(word, stream);
  OK(cudaEventRecord(event, stream));
  OK(cudaStreamWaitEvent(waiter, event));
  OK(launch(lengthy(word, 2), waiter));
  OK(cudaEventRecord(event, idle));
  OK(cudaEventSynchronize(event));
  OK(cudaEventQuery(event));
  RETURNS(cudaStreamQuery(waiter), cudaErrorNotReady);
  RELEASE(gate, waiter, word, 12);
}

// The earlier record, when its turn comes, must not make the event look complete.
CASE(Shared, event_recorded_again_behind_another_job) {
  const Stream stream, other(cudaStreamNonBlocking);
  const cudaEvent_t event = new_event();
  Word* words = host_words(2);
  Gate *first = hold(words, stream), *second = hold(words + 1, other);
  OK(cudaEventRecord(event, stream));
  OK(cudaEventRecord(event, other));
  RELEASE(first, stream, words, 1);
  RETURNS(cudaEventQuery(event), cudaErrorNotReady);
  OK(cudaStreamWaitEvent(stream, event));
  OK(launch(brief(words + 1, 2), stream));
  RELEASE(second, stream, words + 1, 12);
}

// The queued wait must not see the later record, which is behind a job that ends after it.
CASE(Shared, event_recorded_again_after_a_queued_wait) {
  const Stream stream, other(cudaStreamNonBlocking);
  const cudaEvent_t event = new_event();
  Word* words = host_words(2);
  OK(cudaEventRecord(event, other));
  Gate* first = hold(words, stream);
  OK(cudaStreamWaitEvent(stream, event));
  OK(launch(brief(words, 2), stream));
  Gate* second = hold(words + 1, other);
  OK(cudaEventRecord(event, other));
  RELEASE(first, stream, words, 12);
  RELEASE(second, other, words + 1, 1);
}

CASE(Shared, event_destroyed_while_queued) {
  const Stream stream, waiter(cudaStreamNonBlocking);
  const cudaEvent_t event = new_event(cudaEventDisableTiming);
  Word* word = host_words();
  Gate* gate = hold(word, stream);
  OK(cudaEventRecord(event, stream));
  OK(cudaStreamWaitEvent(waiter, event));
  OK(cudaEventDestroy(event));
  OK(cudaEventQuery(new_event()));  // It may have the same handle.
  OK(launch(brief(word, 2), waiter));
  RELEASE(gate, waiter, word, 12);
}
