// Tells whether a job is advancing, merely changing or stuck. It compares successive *surveys*, each of which
// is a reading of the job's suspended threads between two slices.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "run_folder/status_page.h"
#include "slicing/survey.h"

namespace longhaul::runtime {

// Says whether a job looks as if it is spinning until the host or other work lets it go on.
enum class Spinning : std::uint8_t {
  No,       // It is getting through a known amount of work, or it is too early to tell.
  Perhaps,  // Its threads change, but not in a way that shows progress.
  Likely,   // Its threads do not change.
};

class TrendFinder {
 public:
  // Fills in the status's fraction, estimate, trend and places. A slice must have run since the last call.
  void add(const slicing::Survey& survey, Duration elapsed, run_folder::JobStatus& status);
  Spinning spinning() const { return spinning_; }

 private:
  // These are hashes of the latest saved states. Several are kept, because a spin-wait may be suspended at
  // any of several safepoints.
  std::array<std::optional<std::uint64_t>, 8> digests_;
  std::size_t surveys_ = 0;
  Spinning spinning_ = Spinning::Perhaps;
  double best_fraction_ = 0;
  Duration last_rise_{};
  Duration longest_wait_{};  // This is the longest time that the fraction took to rise.
};

}  // namespace longhaul::runtime
