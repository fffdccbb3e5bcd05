// A chain is a series of first slices that are launched without waiting for each other (see
// slicing/protocol.h). Each writes a status that says whether it finished. Reading each status as its slice
// ends would take longer than a short kernel runs. So the statuses go into a ring of cells in device memory,
// and a fetch copies many of them at once to a mirror in host memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/duration.h"
#include "runtime/device/owned.h"
#include "slicing/slice_plan.h"

namespace longhaul::runtime {

class Chain {
 public:
  // These bound the launches between two fetches, and in a whole chain. Each fetch delays the stream by
  // microseconds, but so does each launch that skips itself because a job before it suspended.
  static constexpr std::uint64_t kFetchEvery = 256;
  static constexpr std::uint64_t kLongest = 2 * kFetchEvery;
  // This bounds the expected time of a chain, because a pause or a cancel must wait for the whole chain.
  static constexpr Duration kLongestTime = std::chrono::milliseconds(8);
  static constexpr std::uint64_t kCells = 2 * kLongest;
  static constexpr std::size_t kBytes = kCells * slicing::kStatusBytes;

  // These cells follow the ring, for slices that are not chained and have no arena.
  static constexpr std::size_t kSpareCells = 3;

  // Creates the ring and the events, or those that an earlier call failed to. `mirror` must be kBytes of
  // pinned memory.
  Result<void> create(const driver::Driver& api, std::byte* mirror);
  // Gives up the ring and the events without destroying them.
  void disown();

  CUdeviceptr spare_cell(std::size_t index) const {
    return cells_.get() + kBytes + (index * slicing::kStatusBytes);
  }

  bool has_room(std::uint64_t longest) const {
    return next_ - known_ < longest && launched_time_ - known_time_ < kLongestTime &&
           fetches_begun_ - fetches_ended_ + kFetchesOfLaunch < kMostFetches;
  }
  // Returns whether every launch of the chain is known to have ended.
  bool is_settled() const { return known_ == next_; }
  // Call this when every launch is known to have ended, so that their statuses need not be read.
  void settle();

  // These give the address of the next launch's status, and the slice that it must check.
  CUdeviceptr next_cell() const { return cells_.get() + offset_of(next_); }
  const slicing::PreviousSlice& previous_slice() const { return previous_; }
  // Call these around the next launch. The second returns the number of that launch.
  CUresult before_launch(CUstream stream) const;
  std::uint64_t after_launch(CUstream stream, const slicing::PreviousSlice& launched, Duration expected_time);

  // Asks for the statuses of all launches so far.
  void fetch(CUstream stream);
  bool is_fetching() const { return known_ < asked_; }

  // Returns whether the status of launch `number` has reached the host.
  bool is_known(std::uint64_t number) const { return number < known_; }
  // Returns success once the status of launch `number` has reached the host, and CUDA_ERROR_NOT_READY before.
  CUresult poll(std::uint64_t number);
  std::span<const std::byte, slicing::kStatusBytes> status(std::uint64_t number) const;
  std::uint64_t launches_after(std::uint64_t number) const { return next_ - number - 1; }

 private:
  struct Fetch {
    OwnedEvent done;
    std::uint64_t end = 0;  // The fetch covers the launches that are numbered below this.
    Duration end_time{};
  };
  static constexpr std::size_t kMostFetches = 8;
  // A launch may come between two fetches of its own, which must never be extended.
  static constexpr std::size_t kFetchesOfLaunch = 2;

  static std::size_t offset_of(std::uint64_t number) { return number % kCells * slicing::kStatusBytes; }

  const driver::Driver* api_ = nullptr;
  DeviceMemory cells_;
  std::byte* mirror_ = nullptr;
  std::array<Fetch, kMostFetches> fetches_;
  std::uint64_t fetches_begun_ = 0;
  std::uint64_t fetches_ended_ = 0;

  // Launches are numbered from 0. These count how many have been launched, how many of their statuses have
  // been requested, and how many of those have reached the host.
  std::uint64_t next_ = 0;
  std::uint64_t asked_ = 0;
  std::uint64_t known_ = 0;
  // These are the sums of the expected times of the same three sets of launches.
  Duration launched_time_{};
  Duration asked_time_{};
  Duration known_time_{};
  slicing::PreviousSlice previous_;
  CUresult error_ = CUDA_SUCCESS;
};

}  // namespace longhaul::runtime
