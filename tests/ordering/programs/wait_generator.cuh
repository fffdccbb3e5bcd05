// Random stream programs that wait for host flags, for values and for other streams, with first launches
// among their work. Each stream has a word that spells the order of its kernels, and a kernel that follows a
// wait adds the awaited flag to it.
//
// Every program ends natively, however its streams share hardware queues, because work waits only for the
// host or for work that was issued earlier. The exception is a consumer that opens a program.
#pragma once

#include <random>

#include "wait_harness.cuh"

class WaitingProgram {
 public:
  explicit WaitingProgram(std::uint64_t seed)
      : random_(seed), is_crowded_(below(2) == 0), module_(is_crowded_) {}

  // Returns a digest of what the device computed.
  Word run() {
    const unsigned opening = below(4);
    if (opening == 0 && !is_crowded_) start_with_consumer();
    if (opening == 1) start_with_filling_kernel();
    for (int i = 0; i < 30; ++i) add_operation(below(kLanes));
    finish();
    Word digest = 0;
    for (const Lane& lane : lanes_) digest = appended(digest, peek(lane.word));
    return digest;
  }

 private:
  // Three default and blocking streams follow the others.
  static constexpr unsigned kLanes = ManyStreams::kCount + 3;

  struct Lane {
    Word* word = host_words();
    Word model = 0;
    const Word* awaited = nullptr;  // The stream has waited for this flag.
    const Word* last_done = nullptr;
  };

  unsigned below(std::size_t limit) { return random_() % limit; }

  cudaStream_t stream(unsigned lane) const {
    const cudaStream_t others[] = {cudaStreamLegacy, cudaStreamPerThread, blocking_};
    return lane < ManyStreams::kCount ? streams_[lane] : others[lane - ManyStreams::kCount];
  }

  Word* new_flag() { return below(2) == 0 ? host_words() : device_words(); }
  Word* new_host_flag() { return closed_.emplace_back(host_words()); }
  const Word* any_flag() {
    return produced_.empty() || below(4) == 0 ? new_host_flag() : produced_[below(produced_.size())];
  }

  void add_kernel(unsigned index, CUfunction kernel, unsigned ticks, Word* done, unsigned blocks = 1) {
    Lane& lane = lanes_[index];
    const Word digit = 1 + below(9);
    const Word* seen = lane.awaited != nullptr ? lane.awaited : host_words();
    OK(launch(kernel, {lane.word, digit, ticks, done, seen, seen}, stream(index), blocks));
    lane.model = after_task(lane.model, digit, lane.awaited != nullptr);
    lane.last_done = produced_.emplace_back(done);
  }

  void add_producer(unsigned lane, Word* done) {
    add_kernel(lane, below(2) == 0 ? module_.produce : module_.produce_too, below(3) * kLongTicks, done);
  }

  void add_consumer(unsigned lane, CUfunction kernel, const Word* flag, unsigned blocks = 1) {
    lanes_[lane].awaited = flag;
    add_kernel(lane, kernel, 0, new_flag(), blocks);
  }

  void add_value_wait(unsigned lane, const Word* flag) {
    const unsigned conditions[] = {CU_STREAM_WAIT_VALUE_GEQ, CU_STREAM_WAIT_VALUE_EQ,
                                   CU_STREAM_WAIT_VALUE_AND};
    OK(wait_for_value(stream(lane), lanes_[lane].awaited = flag, conditions[below(3)]));
  }

  // The driver runs one host function at a time, so these wait for nothing but the host.
  void add_host_function(unsigned lane) {
    Word* flag = new_host_flag();
    lanes_[lane].awaited = flag;
    OK(wait_in_host_function(stream(lane), flag));
  }

  void add_event_wait(unsigned lane, unsigned other) {
    OK(cudaEventRecord(event_, stream(other)));
    OK(cudaStreamWaitEvent(stream(lane), event_));
    if (lanes_[other].last_done != nullptr) lanes_[lane].awaited = lanes_[other].last_done;
  }

  void add_value_write(unsigned lane) {
    const auto address = reinterpret_cast<CUdeviceptr>(produced_.emplace_back(new_flag()));
    OK(DRIVER(cuStreamWriteValue32)(stream(lane), address, 1, 0));
  }

  void start_with_consumer() {
    Word* flag = new_flag();
    below(2) == 0 ? add_value_wait(0, flag) : add_consumer(0, module_.whole_consume, flag);
    add_producer(1, flag);
    finish();
  }

  void start_with_filling_kernel() {
    Word* flag = new_flag();
    const Task producer = {host_words(), 1, 4 * kLongTicks, flag};
    OK(launch(module_.produce, producer, stream(0)));
    AWAIT(peek(producer.started) != 0);
    add_consumer(1, module_.whole_consume, flag, module_.filling_blocks);
    finish();
  }

  void set_host_flags() {
    usleep(below(300));
    for (Word* flag : closed_) set(flag);
    closed_.clear();
  }

  void finish() {
    set_host_flags();
    OK(cudaDeviceSynchronize());
    for (const Lane& lane : lanes_) EQUAL(peek(lane.word), lane.model);
  }

  void add_operation(unsigned lane) {
    const unsigned kind = below(20);
    if (kind < 6) return add_producer(lane, new_flag());
    if (kind < 10) return add_value_wait(lane, any_flag());
    if (kind < 12) return add_consumer(lane, module_.whole_consume, any_flag());
    if (kind < 13) return add_consumer(lane, module_.consume, any_flag());
    if (kind < 14) return add_host_function(lane);
    if (kind < 16) return add_event_wait(lane, below(kLanes));
    if (kind < 17) return add_value_write(lane);
    if (kind < 19) return OK(cudaMemsetAsync(device_words(), 0, sizeof(Word), stream(lane)));
    set_host_flags();
    if (below(2) == 0) return;
    OK(cudaStreamSynchronize(stream(lane)));
    EQUAL(peek(lanes_[lane].word), lanes_[lane].model);
  }

  std::mt19937_64 random_;
  bool is_crowded_;
  const TaskModule module_;
  const ManyStreams streams_;
  const Stream blocking_{cudaStreamDefault};
  const cudaEvent_t event_ = new_event(cudaEventDisableTiming);
  Lane lanes_[kLanes];
  std::vector<Word*> closed_;          // The host has yet to set these flags.
  std::vector<const Word*> produced_;  // Work that has been issued will set these flags.
};

inline void run_waiting_seed(std::uint64_t seed) {
  printf("seed %llu: %u\n", static_cast<unsigned long long>(seed), WaitingProgram(seed).run());
}
