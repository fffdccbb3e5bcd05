// Describes the program's streams, and CUDA's rule for which of them wait for each other.
#pragma once

#include <cstdint>

#include "driver/driver.h"

namespace longhaul::runtime {

// Holds the facts about one stream that decide how its work is ordered.
struct Stream {
  CUcontext context = nullptr;         // It is null if the driver will reject the stream.
  CUstream handle = CU_STREAM_LEGACY;  // It is never null: a default stream has its special handle.
  std::uint64_t thread = 0;            // For a per-thread default stream, this numbers its thread.
  bool blocking = true;                // The stream synchronises with the legacy default stream.
  bool capturing = false;              // The stream is being captured, so its work does not run.
  bool of_library_jobs = false;        // The library runs jobs in it. Hooks wait only for their places.

  // `per_thread` says that the entry point which was called takes a null handle as the per-thread default
  // stream.
  static Stream describe(const driver::Driver& api, CUstream handle, bool per_thread);
};

// Returns whether CUDA makes work that is added to either stream wait for earlier work in the other.
bool are_ordered(const Stream& a, const Stream& b);

}  // namespace longhaul::runtime
