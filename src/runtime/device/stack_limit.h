// Tracks the stack size that a context's threads would have natively, which a companion's recursion must
// match.
//
// The program may set the limit, and the driver raises it to fit each kernel that is launched. But companions
// raise the driver's limit too. If that counted, each recursive companion would call for a larger one. So the
// native size is the last limit that longhaul did not cause, or the largest frame of the program's kernels.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>

#include "driver/driver.h"

namespace longhaul::runtime {

// Any thread may use it, with the context current.
class StackLimit {
 public:
  explicit StackLimit(const driver::Driver& api) : api_(api) {}

  std::uint32_t native_bytes();

  // Call this when the program has set the limit.
  void on_set(std::size_t bytes);
  // Call this before the program launches a kernel whose threads have this much local memory.
  void on_kernel(std::size_t local_bytes);

  // Raises the driver's limit to fit a companion, so that launching it does not. Either would wait for all
  // work in the context. A failure is left for the launch to report.
  void fit_companion(std::size_t local_bytes);
  // Returns whether the driver's limit is known to fit a companion.
  bool fits(std::size_t local_bytes) const { return local_bytes <= fitted_.load(std::memory_order_relaxed); }
  // Lowers the driver's limit to the native one, which frees the local memory that only companions need. This
  // waits for all work in the context, and no job may be unfinished. Returns false if it freed nothing.
  bool shrink();
  // Makes a call of longhaul's own that may raise the driver's limit.
  CUresult as_own(const std::function<CUresult()>& call);

 private:
  std::size_t read_driver() const;
  void catch_up();

  const driver::Driver& api_;
  std::atomic<std::size_t> fitted_ = 0;
  std::mutex mutex_;
  std::size_t seen_ = 0;  // This is the driver's limit, as it was last read.
  std::size_t programs_ = 0;
  std::size_t largest_frame_ = 0;
  int own_calls_ = 0;
};

}  // namespace longhaul::runtime
