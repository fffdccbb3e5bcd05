#include "ranges/crew.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "platform/threads.h"

namespace longhaul::ranges {

CrewStats& CrewStats::operator+=(const CrewStats& other) {
  rate += other.rate;
  appetite += other.appetite;
  hunger += other.hunger;
  chunks += other.chunks;
  slices += other.slices;
  samples += other.samples;
  workers += other.workers;
  unsliced += other.unsliced;
  warming += other.warming;
  unmeasured += other.unmeasured;
  return *this;
}

std::optional<Interval> Crew::take(std::size_t seat, std::uint64_t most, bool waits) {
  std::unique_lock lock(mutex_);
  seats_[seat].standing.appetite = most;
  while (!halted_) {
    Seat& own = seats_[seat];
    if (const std::optional<Interval> chunk = ledger_.take(most)) {
      own.is_hungry = false;
      return chunk;
    }
    if (!waits) break;
    own.standing.busy_with = 0;
    if (!std::exchange(own.is_hungry, true)) notify_owner();
    work_.wait(lock);
  }
  return std::nullopt;
}

void Crew::finish(const Finished& chunk, bool was_sampled) {
  std::unique_lock lock(mutex_);
  const Result<void> recorded = ledger_.finish(chunk);
  ++chunks_;
  samples_ += was_sampled ? 1 : 0;
  if (ledger_.is_complete()) notify_owner();
  lock.unlock();
  if (!recorded) halt({LONGHAUL_ERROR_INTERNAL, recorded.error().message});
}

void Crew::witness(Witness witness) {
  const std::lock_guard lock(mutex_);
  witnesses_.offer(std::move(witness));
}

void Crew::publish(std::size_t seat, const Standing& standing) {
  const std::lock_guard lock(mutex_);
  seats_[seat].standing = standing;
  if (!seats_[seat].began) seats_[seat].began = Clock::now();
}

void Crew::warn(std::string line) {
  const std::lock_guard lock(mutex_);
  warnings_.push_back(std::move(line));
}

bool Crew::must_abandon(Seconds grace) {
  const std::lock_guard lock(mutex_);
  return halted_ && (!cause_ || !is_stop(*cause_) || Clock::now() - *halted_ > grace);
}

void Crew::halt(const Failure& cause) {
  const std::lock_guard lock(mutex_);
  if (!cause_ || (is_stop(*cause_) && !is_stop(cause))) cause_ = cause;
  halt_now();
}

void Crew::halt_now() {
  if (halted_) return;
  halted_ = Clock::now();
  work_.notify_all();
  notify_owner();
}

void Crew::notify_owner() {
  has_news_ = true;
  news_.notify_one();
}

void Crew::hire(const char* name, Worker worker) {
  const std::lock_guard lock(mutex_);
  const std::size_t seat = seats_.size();
  seats_.emplace_back();
  std::thread& thread = threads_.emplace_back();
  thread = platform::start_quiet_thread(name, [this, seat, work = std::move(worker)] {
    try {
      if (const Outcome<> outcome = work(seat); !outcome) halt(outcome.error());
    } catch (const std::exception& error) {
      halt({LONGHAUL_ERROR_INTERNAL, error.what()});
    }
  });
}

void Crew::halt_workers() {
  const std::lock_guard lock(mutex_);
  halt_now();
}

void Crew::disband() {
  halt_workers();
  for (std::thread& thread : threads_) {
    if (thread.joinable()) thread.join();
  }
}

Result<void> Crew::release(Interval node) {
  const std::lock_guard lock(mutex_);
  work_.notify_all();
  return ledger_.release(node);
}

void Crew::wait(Seconds longest) {
  std::unique_lock lock(mutex_);
  news_.wait_for(lock, longest, [&] { return has_news_; });
  has_news_ = false;
}

std::optional<Failure> Crew::cause() {
  const std::lock_guard lock(mutex_);
  return cause_;
}

std::vector<Witness> Crew::choose_witnesses() {
  const std::lock_guard lock(mutex_);
  return witnesses_.choose(ledger_.done());
}

CrewStats Crew::stats() {
  constexpr Seconds kWarmUp(0.3);
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  CrewStats sum = {.chunks = chunks_, .samples = samples_};
  for (const auto& [standing, began, is_hungry] : seats_) {
    // A chunk that is overdue bounds the rate, long before it ends.
    const double bound =
        static_cast<double>(standing.busy_with) / std::max(Seconds(now - standing.since).count(), 1e-6);
    const bool is_busy = standing.busy_with > 0;
    const bool is_measured = standing.rate > 0;
    const bool is_overdue = is_busy && 2 * bound < standing.rate;
    const double slowed = is_overdue ? bound / standing.rate : 1;
    sum +=
        {.rate = is_busy && !is_measured ? bound : slowed * standing.rate,
         .appetite = static_cast<std::uint64_t>(std::ceil(slowed * static_cast<double>(standing.appetite))),
         .hunger = is_hungry ? standing.appetite : 0,
         .slices = standing.slices,
         .workers = 1,
         .unsliced = standing.unsliced,
         .warming = !began || now - *began < kWarmUp,
         .unmeasured = is_busy && !is_measured};
  }
  return sum;
}

std::vector<std::string> Crew::take_warnings() {
  const std::lock_guard lock(mutex_);
  return std::exchange(warnings_, {});
}

}  // namespace longhaul::ranges
