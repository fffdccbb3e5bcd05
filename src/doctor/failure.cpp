#include "doctor/failure.h"

namespace longhaul::doctor {
namespace {

using Seconds = std::chrono::duration<double>;

// Without a time to go by, a slice is taken to be short, and any other launch to be long.
bool could_reach_limit(const KernelFailure& failure) {
  if (failure.simulated || failure.watchdog.enabled.value == false) return false;
  if (!failure.launch_time) return !failure.sliced;
  return Seconds(*failure.launch_time).count() >=
         failure.watchdog.limit_s.value.value_or(kWindowsLimitSeconds) / 2;
}

std::string timeout_cure(const KernelFailure& failure) {
  if (failure.by_blocks) {
    return "The kernel was sliced by whole blocks, so one block may have outlasted the limit: give each "
           "block less work, or see `longhaul inspect` for how to let its threads suspend";
  }
  if (failure.sliced) {
    return "The kernel was sliced, so try a shorter --slice; if that fails too, one operation stalled, which "
           "slicing cannot cure";
  }
  return fmt::format(
      "The kernel was not sliced: drop any --slice off, and see `longhaul inspect` for other reasons{}",
      failure.simulated ? "" : ", or `longhaul watchdog --help` to lift the limit");
}

}  // namespace

std::string likely_cause(const KernelFailure& failure) {
  if (!may_mean_reset(failure.code)) return "";
  std::string watchdog = failure.simulated ? "the simulated watchdog" : "the GPU's watchdog";
  if (const auto limit = failure.watchdog.limit_s.value) {
    watchdog += ", whose limit is " + format_duration(std::chrono::round<Duration>(Seconds(*limit)));
  }
  if (failure.code == 702) return fmt::format("Likely cause: {}. {}", watchdog, timeout_cure(failure));

  const bool fault = failure.code == 719;
  const char* other =
      fault ? "a fault in the kernel, such as a bad address or a trap" : "a failure of the driver or the GPU";
  const char* check =
      fault ? "compute-sanitizer finds such faults" : "`longhaul doctor` shows what the system logged";
  if (could_reach_limit(failure)) {
    if (failure.launch_time || !fault)
      return fmt::format("Likely cause: a reset by {}. {}", watchdog, timeout_cure(failure));
    return fmt::format(
        "Likely cause: {}, or, if the screen froze, a reset by {}. `longhaul doctor` shows what the system "
        "logged",
        other, watchdog);
  }
  return fmt::format("Likely cause: {}, and not a watchdog; {}{}", other, check,
                     failure.sliced ? ". If it works with --slice off, please report it" : "");
}

}  // namespace longhaul::doctor
