// Random race-free stream programs, checked against a model on the host.
//
// Vector clocks track what CUDA promises to order. An operation takes a word that is already ordered before
// it where it finds one, so that the implicit rules carry weight; otherwise an event or a wait by the host
// orders it first. The model applies each operation as it is issued.
#pragma once

#include <algorithm>
#include <array>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>

#include "graph_cases.cuh"

// A second host thread, with a per-thread stream of its own, that makes one call at a time.
class Assistant {
 public:
  ~Assistant() {
    run([this] { leave_ = true; });
    thread_.join();
  }

  void run(const std::function<void()>& call) {
    std::unique_lock lock(mutex_);
    call_ = &call;
    changed_.notify_all();
    changed_.wait(lock, [this] { return call_ == nullptr; });
  }

 private:
  void serve() {
    std::unique_lock lock(mutex_);
    while (!leave_) {
      changed_.wait(lock, [this] { return call_ != nullptr; });
      (*call_)();
      call_ = nullptr;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* call_ = nullptr;
  bool leave_ = false;
  std::thread thread_{[this] { serve(); }};
};

class RandomProgram {
 public:
  // This captures a stream, so no other thread may be running a program.
  explicit RandomProgram(std::uint64_t seed) : random_(seed) {
    for (unsigned i = 0; i < kCells; ++i)
      cells_[i] = {i < kPinnedCells ? host_words() : device_words(), 0, i};
    for (Graph& graph : graphs_) {
      graph.cells[0] = &cells_[below(kPinnedCells)];
      graph.cells[1] = &cells_[kPinnedCells + below(kCells - kPinnedCells)];
    }
    Chain chain;
    chain.then(lengthy(graphs_[0].cells[0]->word, 1));
    chain.then_on_host(graphs_[0].cells[0]->word, 2);
    graphs_[0].updated_node = chain.then(brief(graphs_[0].cells[1]->word, graphs_[0].digit));
    graphs_[0].executable = instantiate(chain.graph);
    OK(cudaStreamBeginCapture(apart_, cudaStreamCaptureModeGlobal));
    OK(launch(brief(graphs_[1].cells[0]->word, 1), apart_));
    OK(launch_stubborn(graphs_[1].cells[0]->word, 2, apart_));
    OK(launch(lengthy(graphs_[1].cells[1]->word, graphs_[1].digit), apart_));
    graphs_[1].executable = instantiate(end_capture(apart_, 3));
  }

  // Returns a digest of what the device computed.
  Word run() {
    for (int i = 0; i < 40; ++i) add_operation(below(kQueues));
    for (Cell& cell : cells_) take_snapshot(claim(cell, kLegacy), kLegacy);
    for (unsigned queue = 0; queue < kQueues; ++queue) synchronize(queue);
    Word digest = 0;
    for (const Cell& snapshot : snapshots_) digest = appended(digest, peek(snapshot.word));
    return digest;
  }

 private:
  // Queues up to kOtherThread take turns with the legacy one.
  enum : unsigned { kLegacy, kBlocking, kSecondBlocking, kOwnThread, kOtherThread, kApart, kUrgent, kQueues };
  static constexpr unsigned kCells = 6, kPinnedCells = 3;
  using Clock = std::array<unsigned, kQueues>;

  struct Cell {
    Word* word = nullptr;
    Word model = 0;
    std::size_t name = 0;
    unsigned queue = 0, time = 0;  // These are the queue and the time of its last use.
  };

  struct Graph {
    cudaGraphExec_t executable = nullptr;
    cudaGraphNode_t updated_node = nullptr;
    Cell* cells[2] = {};
    Word digit = 3;
    Clock clock = {};
  };

  unsigned below(unsigned limit) {
    random_ = random_ * 6364136223846793005ULL + 1442695040888963407ULL;
    return ((random_ ^ random_ >> 29) * 0xBF58476D1CE4E5B9ULL >> 33) % limit;
  }

  static void merge(Clock& into, const Clock& other) {
    for (unsigned i = 0; i < kQueues; ++i) into[i] = std::max(into[i], other[i]);
  }

  static bool covers(const Clock& clock, const Cell& cell) { return cell.time <= clock[cell.queue]; }

  Clock before_next(unsigned queue) const {
    Clock clock = clocks_[queue];
    merge(clock, host_);
    for (unsigned other = 0; other <= kOtherThread && queue <= kOtherThread; ++other) {
      if (queue == kLegacy || other == kLegacy) merge(clock, clocks_[other]);
    }
    return clock;
  }

  void note(const std::string& what, unsigned queue) {
    const char* names[] = {"legacy",       "blocking", "second blocking", "own thread",
                           "other thread", "apart",    "urgent"};
    history_ += std::string("\n") + names[queue] + ": " + what;
  }

  void call(unsigned queue, const std::function<void(cudaStream_t)>& body) {
    const cudaStream_t streams[] = {cudaStreamLegacy,    blocking_, second_blocking_, cudaStreamPerThread,
                                    cudaStreamPerThread, apart_,    urgent_};
    if (queue == kOwnThread || (queue != kOtherThread && below(4) != 0)) return body(streams[queue]);
    assistant_.run([&] { body(streams[queue]); });
  }

  void issue(const std::string& what, unsigned queue, std::initializer_list<Cell*> used,
             const std::function<void(cudaStream_t)>& body) {
    clocks_[queue] = before_next(queue);
    ++clocks_[queue][queue];
    note(what, queue);
    for (Cell* cell : used) {
      cell->queue = queue;
      cell->time = clocks_[queue][queue];
      history_ += " word " + std::to_string(cell->name) + " = " + std::to_string(cell->model);
    }
    call(queue, body);
  }

  void check_finished(const Clock& clock) const {
    const auto check = [&](const Cell& cell) {
      const Word seen = peek(cell.word);
      if (!covers(clock, cell) || seen == cell.model) return;
      fprintf(stderr, "%s\nword %zu is %u, not %u\n", history_.c_str(), cell.name, seen, cell.model);
      fail();
    };
    std::for_each(cells_, cells_ + kPinnedCells, check);
    std::for_each(snapshots_.begin(), snapshots_.end(), check);
  }

  void host_has_seen(const Clock& clock) {
    merge(host_, clock);
    check_finished(host_);
  }

  void synchronize(unsigned queue) {
    note("synchronize", queue);
    call(queue, [](cudaStream_t stream) { OK(cudaStreamSynchronize(stream)); });
    host_has_seen(clocks_[queue]);
  }

  unsigned record(unsigned queue) {
    const unsigned event = below(events_.size());
    issue("record " + std::to_string(event), queue, {},
          [&](cudaStream_t stream) { OK(cudaEventRecord(events_[event], stream)); });
    event_clocks_[event] = clocks_[queue];
    return event;
  }

  void wait(unsigned queue, unsigned event) {
    if (event_clocks_[event] == Clock{})
      return;  // A wait that does nothing need not order the legacy stream.
    issue("wait for " + std::to_string(event), queue, {},
          [&](cudaStream_t stream) { OK(cudaStreamWaitEvent(stream, events_[event])); });
    merge(clocks_[queue], event_clocks_[event]);
  }

  Cell& claim(Cell& cell, unsigned queue) {
    if (covers(before_next(queue), cell)) return cell;
    below(8) == 0 ? synchronize(cell.queue) : wait(queue, record(cell.queue));
    return cell;
  }

  Cell& choose(unsigned queue, unsigned first = 0, unsigned end = kCells) {
    Cell* cell = &cells_[first + below(end - first)];
    if (!covers(before_next(queue), *cell)) cell = &cells_[first + below(end - first)];
    return claim(*cell, queue);
  }

  bool is_pinned(const Cell& cell) const { return cell.name < kPinnedCells; }

  void take_snapshot(Cell& cell, unsigned queue) {
    const Word model = is_pinned(cell) ? appended(cell.model, 0) : cell.model;
    Cell& snapshot = snapshots_.emplace_back(Cell{host_words(), model, 100 + snapshots_.size()});
    Step reader = brief(snapshot.word, 0);
    reader.source = cell.word;
    issue("snapshot", queue, {&cell, &snapshot}, [&](cudaStream_t stream) {
      OK(is_pinned(cell) ? launch(reader, stream) : copy(snapshot.word, cell.word, stream));
    });
  }

  void add_kernel(unsigned queue, Word digit) {
    Cell& cell = choose(queue);
    const unsigned kind = below(5);
    cell.model = appended(cell.model, digit);
    issue(kind == 0  ? "unsliceable kernel"
          : kind > 2 ? "long kernel"
                     : "short kernel",
          queue, {&cell}, [&](cudaStream_t stream) {
            OK(kind == 0 ? launch_stubborn(cell.word, digit, stream)
                         : launch(lengthy(cell.word, digit, kind > 2 ? kLongTicks : 0), stream));
          });
  }

  void add_callback(unsigned queue, Word digit) {
    Cell& cell = choose(queue, 0, kPinnedCells);
    cell.model = appended(cell.model, digit);
    issue("callback", queue, {&cell}, [&](cudaStream_t stream) {
      Word* data = host_step(cell.word, digit);
      OK(digit % 2 == 0 ? cudaLaunchHostFunc(stream, append_on_host, data)
                        : cudaStreamAddCallback(stream, append_in_callback, data, 0));
    });
  }

  // What is overwritten is looked at first, so that no earlier mistake is hidden.
  void add_overwrite(unsigned queue, Word digit) {
    Cell &to = choose(queue, kPinnedCells), &from = choose(queue);
    take_snapshot(to, queue);
    // With driver 580, and no longhaul, a small copy from pinned memory on the legacy stream has been seen to
    // miss what a blocking stream wrote just before.
    const bool reliable = !is_pinned(from) || from.queue == queue || queue >= kApart;
    if (&to != &from && reliable && below(3) != 0) {
      to.model = from.model;
      return issue("copy", queue, {&to, &from},
                   [&](cudaStream_t stream) { OK(copy(to.word, from.word, stream)); });
    }
    to.model = pageable_ = digit * 0x01010101;
    issue(digit % 2 == 0 ? "fill" : "pageable copy", queue, {&to}, [&](cudaStream_t stream) {
      OK(digit % 2 == 0 ? cudaMemsetAsync(to.word, digit, sizeof(Word), stream)
                        : copy(to.word, &pageable_, stream));
    });
    pageable_ = 0;
  }

  void add_graph(unsigned queue, Word digit) {
    Graph& graph = graphs_[below(2)];
    Cell &first = *graph.cells[0], &second = *graph.cells[1];
    if (graph.updated_node != nullptr && below(2) == 0) {
      graph.digit = digit;
      OK(cudaGraphExecKernelNodeSetParams(graph.executable, graph.updated_node,
                                          KernelNode(lengthy(second.word, digit, below(2) * kLongTicks))));
    }
    for (Cell* cell : graph.cells) {
      if (!covers(graph.clock, *cell)) claim(*cell, queue);
    }
    first.model = appended(appended(first.model, 1), 2);
    second.model = appended(second.model, graph.digit);
    issue("graph", queue, {&first, &second},
          [&](cudaStream_t stream) { OK(cudaGraphLaunch(graph.executable, stream)); });
    merge(clocks_[queue], graph.clock);
    graph.clock = clocks_[queue];
  }

  // The answer varies from run to run, so it must not steer the program.
  void add_query(unsigned queue) {
    const unsigned event = below(events_.size());
    note("query, and query " + std::to_string(event), queue);
    call(queue, [&](cudaStream_t stream) {
      if (cudaStreamQuery(stream) != cudaErrorNotReady) check_finished(clocks_[queue]);
      if (cudaEventQuery(events_[event]) != cudaErrorNotReady) check_finished(event_clocks_[event]);
    });
  }

  void add_wait_by_host(unsigned queue) {
    const unsigned kind = below(5), event = below(events_.size());
    if (kind < 2) return synchronize(queue);
    history_ += kind < 4 ? "\nsynchronize with " + std::to_string(event) : "\nsynchronize the device";
    OK(kind < 4 ? cudaEventSynchronize(events_[event]) : cudaDeviceSynchronize());
    if (kind < 4) return host_has_seen(event_clocks_[event]);
    for (const Clock& clock : clocks_) host_has_seen(clock);
  }

  void add_operation(unsigned queue) {
    const unsigned kind = below(20);
    const Word digit = 1 + below(9);
    if (kind < 8) return add_kernel(queue, digit);
    if (kind < 10) return add_callback(queue, digit);
    if (kind < 13) return add_overwrite(queue, digit);
    if (kind < 15) return add_graph(queue, digit);
    if (kind < 17) return add_query(queue);
    if (kind < 18) return void(record(queue));
    if (kind < 19) return wait(queue, below(events_.size()));
    add_wait_by_host(queue);
  }

  std::uint64_t random_;
  const Stream blocking_{cudaStreamDefault}, second_blocking_{cudaStreamDefault},
      apart_{cudaStreamNonBlocking}, urgent_{cudaStreamNonBlocking, -1};
  const std::array<cudaEvent_t, 3> events_ = {new_event(), new_event(), new_event(cudaEventDisableTiming)};
  Clock clocks_[kQueues] = {}, event_clocks_[3] = {}, host_ = {};
  Cell cells_[kCells];
  std::vector<Cell> snapshots_;
  Graph graphs_[2];
  Word pageable_ = 0;
  std::string history_;  // It is printed on a failure.
  Assistant assistant_;
};

// An odd seed runs two programs at once, which share only the legacy stream.
inline void run_seed(std::uint64_t seed) {
  Word digests[2] = {};
  RandomProgram first(2 * seed);
  if (seed % 2 == 0) {
    digests[0] = first.run();
  } else {
    RandomProgram second(2 * seed + 1);
    std::thread other([&] { digests[1] = second.run(); });
    digests[0] = first.run();
    other.join();
  }
  printf("seed %llu: %u %u\n", static_cast<unsigned long long>(seed), digests[0], digests[1]);
}
