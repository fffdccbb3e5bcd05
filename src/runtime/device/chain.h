// The statuses of first slices that are launched back to back (see slicing/protocol.h). Reading each one as
// it ends would take longer than a short kernel runs, so they sit in a ring and are fetched many at a time.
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
  // A fetch holds the stream up for microseconds, and so does each launch that is wasted behind a job that
  // suspends.
  static constexpr std::uint64_t kFetchEvery = 256;
  static constexpr std::uint64_t kLongest = 2 * kFetchEvery;
  // A pause or a cancel must wait for all that is in the chain.
  static constexpr Duration kLongestTime = std::chrono::milliseconds(8);
  static constexpr std::uint64_t kCells = 2 * kLongest;
  static constexpr std::size_t kBytes = kCells * slicing::kStatusBytes;

  // `mirror` must be kBytes of pinned memory.
  Result<void> create(const driver::Driver& api, std::byte* mirror);
  // Gives up the ring and the events without destroying them.
  void disown();

  bool has_room(std::uint64_t longest) const {
    return next_ - known_ < longest && launched_time_ - known_time_ < kLongestTime;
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

  bool is_known(std::uint64_t number) const { return number < known_; }
  // Returns success once the launch's status has been fetched.
  CUresult poll(std::uint64_t number);
  std::span<const std::byte, slicing::kStatusBytes> status(std::uint64_t number) const;
  std::uint64_t launches_after(std::uint64_t number) const { return next_ - number - 1; }

 private:
  struct Fetch {
    OwnedEvent done;
    std::uint64_t end = 0;
    Duration end_time{};
  };
  static constexpr std::size_t kMostFetches = 8;

  static std::size_t offset_of(std::uint64_t number) { return number % kCells * slicing::kStatusBytes; }

  const driver::Driver* api_ = nullptr;
  DeviceMemory cells_;
  std::byte* mirror_ = nullptr;
  std::array<Fetch, kMostFetches> fetches_;
  std::uint64_t fetches_begun_ = 0;
  std::uint64_t fetches_ended_ = 0;

  // Launches are numbered. Those below each of these have been: launched, asked about, and read.
  std::uint64_t next_ = 0;
  std::uint64_t asked_ = 0;
  std::uint64_t known_ = 0;
  // The sums of their expected times.
  Duration launched_time_{};
  Duration asked_time_{};
  Duration known_time_{};
  slicing::PreviousSlice previous_;
  CUresult error_ = CUDA_SUCCESS;
};

}  // namespace longhaul::runtime
