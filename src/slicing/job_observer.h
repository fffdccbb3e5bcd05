// The events of a job, from which the report's counts are made.
#pragma once

#include <cstdint>

#include "base/duration.h"
#include "base/result.h"

namespace longhaul::slicing {

struct SliceEnded {
  std::uint64_t index = 0;
  std::uint32_t blocks = 0;
  std::uint32_t launches = 1;  // Slices that overlap are reported as one.
  Duration time{};
  std::uint64_t suspensions = 0;
  std::uint64_t state_bytes = 0;  // This is what the slice restored or what it saved, whichever is more.
  bool overran = false;
  bool last = false;
  bool chained = false;  // A chained slice measures its own time, where CUDA events measure that of others.
  Duration job_time{};   // This is the time of this slice and of those before it.
};

class JobObserver {
 public:
  virtual ~JobObserver() = default;
  virtual void on_slice(const SliceEnded& slice) = 0;
  // The job cannot go on, for a reason that the program would not have met natively.
  virtual void on_abandoned(const Error& cause) = 0;
};

}  // namespace longhaul::slicing
