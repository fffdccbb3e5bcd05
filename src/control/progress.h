// The progress of a whole run, which is all that there is to show while no kernel is long.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "run_folder/status_page.h"

namespace longhaul::control {

struct RunProgress {
  Duration elapsed{};  // This includes pauses.
  bool is_paused = false;
  std::uint64_t launches = 0;
  // These two are of the time since a reading that is at least a second old, or since the start.
  double launches_per_second = 0;
  double busy_share = 0;
  std::string
      top_kernel;  // This is the symbol of the kernel with the most time. It is empty if there is none.
  std::optional<Duration> since_save;
};

// Reads the statistics in the run's folder, which costs the program nothing. It also moves `page.recent` on.
RunProgress read_progress(run_folder::RunPage& page, const std::string& folder, TimePoint now);

}  // namespace longhaul::control
