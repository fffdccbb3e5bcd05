// One process's workers, each on a thread of its own, and the ledger that they share.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "ranges/request.h"
#include "ranges/witnesses.h"

namespace longhaul::ranges {

// Of some workers. Those of several crews add up.
struct CrewStats {
  double rate = 0;
  std::uint64_t appetite = 0;  // For one more chunk each.
  std::uint64_t hunger = 0;    // The same, of those that are waiting for one.
  std::uint64_t chunks = 0;
  std::uint64_t slices = 0;
  std::uint64_t samples = 0;
  std::uint32_t workers = 0;
  std::uint32_t unsliced = 0;
  std::uint32_t warming = 0;     // Have not worked for long enough to be judged.
  std::uint32_t unmeasured = 0;  // Have finished nothing, so their part of `rate` is an upper bound.

  CrewStats& operator+=(const CrewStats& other);
};

// What a worker says of itself.
struct Standing {
  double rate = 0;
  std::uint64_t appetite = 0;
  std::uint64_t slices = 0;
  bool unsliced = false;
  std::uint64_t busy_with = 0;  // The size of the chunk that it has been on since `since`.
  Clock::time_point since;
};

class Crew {
 public:
  using Worker = std::function<Outcome<>(std::size_t seat)>;

  explicit Crew(Ledger ledger) : ledger_(std::move(ledger)) {}
  ~Crew() { disband(); }

  // For workers.

  // Empty when the crew is halted, or else if nothing is free and the worker has other things to do.
  std::optional<Interval> take(std::size_t seat, std::uint64_t most, bool waits);
  void finish(const Finished& chunk, bool was_sampled = false);
  // The witness must be part of a chunk that is finished.
  void witness(Witness witness);
  void publish(std::size_t seat, const Standing& standing);
  void warn(std::string line);
  // Whether to drop the chunks in hand, which after a stop get `grace` to finish.
  bool must_abandon(Seconds grace);

  // For anyone.

  // Ends the run. The first cause stands, except that a failure replaces a mere stop.
  void halt(const Failure& cause);

  // For the thread that made the crew.

  void hire(const char* name, Worker worker);
  // With no cause of its own: the range is complete, or another rank has one.
  void halt_workers();
  // The same, and waits for them.
  void disband();
  // Returns sooner if the crew is halted, or a worker runs out of work or completes the ledger.
  void wait(Seconds longest);

  template <class Action>
  auto with_ledger(const Action& action) {
    const std::lock_guard lock(mutex_);
    return action(ledger_);
  }
  // Makes a taken node free, for this crew's workers.
  Result<void> release(Interval node);

  std::optional<Failure> cause();
  std::vector<Witness> choose_witnesses();
  CrewStats stats();
  std::vector<std::string> take_warnings();

 private:
  struct Seat {
    Standing standing;
    std::optional<Clock::time_point> began;
    bool is_hungry = false;
  };

  void halt_now();
  void notify_owner();

  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable news_;
  Ledger ledger_;
  Witnesses witnesses_;
  std::vector<Seat> seats_;
  bool has_news_ = false;
  std::optional<Clock::time_point> halted_;
  std::optional<Failure> cause_;
  std::uint64_t chunks_ = 0;
  std::uint64_t samples_ = 0;
  std::vector<std::string> warnings_;
  std::vector<std::thread> threads_;
};

// As opposed to a failure, after which the result could not be trusted or would not be wanted.
inline bool is_stop(const Failure& cause) {
  return cause.status == LONGHAUL_ERROR_INTERRUPTED || cause.status == LONGHAUL_ERROR_HOPELESS;
}

}  // namespace longhaul::ranges
