#pragma once

#include <cstdint>

#include "driver/driver.h"

namespace longhaul::runtime {

// A stream of the program's, with what the rules of ordering need to know about it.
struct Stream {
  CUcontext context = nullptr;         // Null if the driver will reject the stream.
  CUstream handle = CU_STREAM_LEGACY;  // Never null.
  std::uint64_t thread = 0;            // The owner of a per-thread stream.
  bool blocking = true;                // It is ordered against the legacy stream.
  bool capturing = false;              // Work added to it does not run.
  bool of_library_jobs = false;        // It is ours, and no hooked call waits for its work.

  // `per_thread` says what the null stream means to the entry point that was called.
  static Stream describe(const driver::Driver& api, CUstream handle, bool per_thread);
};

// Whether work added to one waits for earlier work in the other.
bool are_ordered(const Stream& a, const Stream& b);

}  // namespace longhaul::runtime
