// Tells from a job's surveys whether it is getting anywhere.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "run_folder/status_page.h"
#include "slicing/survey.h"

namespace longhaul::runtime {

class TrendFinder {
 public:
  // Fills in the status's fraction, estimate, trend and places. A slice has run since the last call.
  void add(const slicing::Survey& survey, Duration elapsed, run_folder::JobStatus& status);

 private:
  // Several, because a spin-wait may be caught at several safepoints.
  std::array<std::optional<std::uint64_t>, 8> digests_;
  std::size_t surveys_ = 0;
  double best_fraction_ = 0;
  Duration last_rise_{};
  Duration longest_wait_{};  // For a rise.
};

}  // namespace longhaul::runtime
