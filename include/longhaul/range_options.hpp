// How a range runs, and what it reports. docs/ranges.md is the reference.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "longhaul/index.hpp"
#include "longhaul/job.hpp"
#include "longhaul/ranges.h"

namespace longhaul {

// Without `end` itself.
struct Range {
  Index begin;
  Index end;
};

enum class Where : std::uint8_t {
  Default,  // Gpu in a file that is compiled as CUDA, or AllGpus in a cluster. Threads in any other file.
  Threads,
  Gpu,      // The calling thread's current device.
  AllGpus,  // The ranks on one machine share them out.
};

// For all ranks together. The counts of chunks, slices and samples are of this run.
struct RangeProgress {
  Index total;
  Index done;     // Exactly the indices whose values have been recorded.
  Index resumed;  // Those of them that came from the checkpoint.
  Index saved;    // Those that are safely in it.
  Seconds elapsed{};
  std::optional<Seconds> remaining;
  bool at_least = false;  // `remaining` is a lower bound, since a worker has finished nothing yet.
  double indices_per_second = 0;
  std::uint32_t workers = 0;
  std::uint32_t unsliced_workers = 0;  // GPUs on which the kernel cannot be sliced.
  std::uint64_t chunks = 0;
  std::uint64_t slices = 0;
  std::uint64_t samples = 0;  // That the CPU has checked.

  double fraction() const { return total == 0 ? 1 : static_cast<double>(done) / static_cast<double>(total); }
};

// Callbacks run on the calling thread. If one throws, the range is stopped and saved, and the call rethrows.
struct RangeOptions {
  Where where = Where::Default;
  std::uint32_t threads = 0;         // Zero for one on each core.
  std::chrono::nanoseconds slice{};  // Zero for slice_length().

  // Recomputes samples of the GPUs' work on the CPU. The tolerance is relative, for float and double.
  bool check = false;
  double tolerance = 0;

  // A range whose first full estimate is longer stops as hopeless. Zero for no limit. If it is not set the
  // limit is 100 years, except for find_if, which may end at any moment.
  std::optional<Seconds> longest;

  // A folder, which ranges with different names may share.
  std::string checkpoint;
  std::string name;
  Seconds save_period{10};
  bool effects_are_durable = false;  // for_each takes a checkpoint only with this promise.

  const longhaul_cluster* cluster = nullptr;  // See mpi.hpp.

  const std::atomic<bool>* stop = nullptr;  // Another thread or a signal handler may set it.
  // Called once a period, as soon as the time left is known, and at the end.
  std::function<void(const RangeProgress&)> on_progress;
  Seconds progress_period{1};
  // Without it, only a checkpoint's warnings are shown, on stderr.
  std::function<void(const std::string&)> on_warning;

  // Resumes a checkpoint of this name without testing whether the functor has changed.
  bool trust_name = false;
};

// The range was stopped before it had a result.
class RangeStopped : public Exception {
 public:
  RangeStopped(longhaul_status status, const std::string& message, const RangeProgress& progress)
      : Exception(status, message), progress_(progress) {}

  bool hopeless() const noexcept { return status() == LONGHAUL_ERROR_HOPELESS; }
  const RangeProgress& progress() const noexcept { return progress_; }

 private:
  RangeProgress progress_;
};

}  // namespace longhaul
