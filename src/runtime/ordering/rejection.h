// A call that is plainly invalid skips the queue, so that the program gets the driver's own error at once.
// This checks that the driver did reject it.
#pragma once

#include "base/log.h"
#include "driver/driver.h"
#include "run_folder/run_stats.h"

namespace longhaul::runtime {

// Takes the result of a call that overtook held work because the driver was sure to reject it, and returns
// the result for the program. If the driver accepted the call, the run fails.
inline CUresult expect_rejection(CUresult result, const run_folder::RunStats& run_stats) {
  if (result != CUDA_SUCCESS) return result;
  log_error(
      "the driver accepted a call that seemed invalid, so it ran out of order and results may be wrong; {}",
      slicing::reasons::kReportIt);
  run_stats.mark_failed();
  return CUDA_ERROR_UNKNOWN;
}

}  // namespace longhaul::runtime
