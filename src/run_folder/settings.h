// What `longhaul run` tells the runtime in each of the program's processes, through the environment.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/duration.h"
#include "base/result.h"

namespace longhaul::run_folder {

constexpr Duration kDefaultSlice = std::chrono::milliseconds(50);

// Says whether the driver batches launches: "on", "off", or "auto", which is the default.
constexpr const char* kBatchingVariable = "LONGHAUL_BATCHING";

struct Slicing {
  enum class Mode : std::uint8_t { Timed, Stress, Off };

  Mode mode = Mode::Timed;
  Duration length = kDefaultSlice;  // Zero under stress.

  // How long a kernel that is not sliced may run before it earns a warning. Empty for no warnings.
  std::optional<Duration> patience() const;
};

// A duration above zero, "off" or "stress".
Result<Slicing> parse_slicing(std::string_view text);

// "50%", as a share from 0.001 to 1.
Result<double> parse_duty(std::string_view text);

// Otherwise the program has linked longhaul, and its signals and its stderr are left alone.
bool is_under_run();

struct Settings {
  Slicing slicing;
  bool strict = false;
  bool cpu_device = false;
  std::optional<Duration> timeout;
  double duty = 1;
  bool trace = false;
  bool reports = false;  // Somebody will read the time of every launch.
  // The run is one of `longhaul check`'s. Launches are flushed where they are batched, even with slicing off.
  // With `reports`, chained launches are also timed by events, as unsliced ones are.
  bool checked = false;
  bool forces_suspensions = false;  // See forcing.h.
  std::string run_folder;           // See status_page.h. Empty outside `longhaul run`.
  std::string stats_folder;         // Follows from it, in from_environment().
  bool relays_interrupts = true;    // Likewise.

  // A value that cannot be read gets a warning and its default.
  static Settings from_environment();
  std::map<std::string, std::optional<std::string>> to_environment() const;
};

}  // namespace longhaul::run_folder
