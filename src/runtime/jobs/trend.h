// Tells whether a job is advancing, merely changing or stuck. It compares successive *surveys*, each of which
// is a reading of the job's suspended threads between two slices.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "run_folder/status_page.h"
#include "slicing/survey.h"

namespace longhaul::runtime {

class TrendFinder {
 public:
  // Fills in the status's fraction, estimate, trend and places. A slice must have run since the last call.
  void add(const slicing::Survey& survey, Duration elapsed, run_folder::JobStatus& status);

 private:
  // These are hashes of the latest saved states. Several are kept, because a spin-wait may be suspended at
  // any of several safepoints.
  std::array<std::optional<std::uint64_t>, 8> digests_;
  std::size_t surveys_ = 0;
  double best_fraction_ = 0;
  Duration last_rise_{};
  Duration longest_wait_{};  // This is the longest time that the fraction took to rise.
};

}  // namespace longhaul::runtime
