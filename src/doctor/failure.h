#pragma once

#include <optional>
#include <string>

#include "base/duration.h"
#include "doctor/configured.h"

namespace longhaul::doctor {

struct KernelFailure {
  int code = 0;  // The CUresult.
  bool sliced = false;
  std::optional<Duration> launch_time;  // How long its last launch had run.
  Watchdog watchdog;                    // Of its device.
  bool simulated = false;               // Whether that is the CPU device.
  bool by_blocks = false;               // The `blocks` method sliced it.
};

// Whether a reset of the GPU can show as this error.
constexpr bool may_mean_reset(int code) { return code == 702 || code == 719 || code == 999; }

// The likely cause and the next step, in one line. Empty unless may_mean_reset().
std::string likely_cause(const KernelFailure& failure);

}  // namespace longhaul::doctor
