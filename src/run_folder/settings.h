// The settings that `longhaul run` passes to the runtime in each of the program's processes, through the
// environment.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/duration.h"
#include "base/result.h"
#include "slicing/allowances.h"

namespace longhaul::run_folder {

constexpr Duration kDefaultSlice = std::chrono::milliseconds(50);

// Says whether the driver batches launches: "on", "off", or "auto", which is the default.
constexpr const char* kBatchingVariable = "LONGHAUL_BATCHING";

struct Slicing {
  enum class Mode : std::uint8_t { Timed, Stress, Off };

  Mode mode = Mode::Timed;
  Duration length = kDefaultSlice;  // It is zero in the Stress mode.

  // Returns how long an unsliced kernel may run before longhaul warns of it, or nothing if it never warns.
  std::optional<Duration> patience() const;
};

// Returns the default for a device whose watchdog has this limit, if that is known.
Slicing default_slicing(std::optional<Duration> watchdog_limit);

// Accepts a duration above zero, "off" or "stress".
Result<Slicing> parse_slicing(std::string_view text);

// Turns text such as "50%" into a fraction from 0.001 to 1.
Result<double> parse_duty(std::string_view text);

// Returns whether this process belongs to a run: `longhaul run` started it, or it has adopted settings. If
// not, the program has linked longhaul, which then leaves its signals and its stderr alone.
bool is_under_run();

// Says where this process finds its run. Both are empty outside `longhaul run`.
struct RunPlace {
  std::string folder;
  std::string page_alias;

  static RunPlace from_environment();
};

struct Settings {
  Slicing slicing;
  slicing::Allowances allowed;
  bool strict = false;
  bool cpu_device = false;
  std::optional<Duration> timeout;
  double duty = 1;
  bool trace = false;
  bool reports = false;  // A report is wanted, so the time of every launch matters.
  // `longhaul check` started the run. Where the driver batches launches, they are then flushed even with
  // slicing off. If `reports` is set too, chained launches are timed by events, as unsliced ones are.
  bool checked = false;
  bool forces_suspensions = false;  // See runtime/jobs/forcing.h.
  std::string run_folder;           // See status_page.h. It is empty outside `longhaul run`.
  std::string page_alias;           // The RunPage is found here if the folder has gone.
  std::string stats_folder;         // from_environment() derives this from `run_folder`.
  // SIGINT is watched for. from_environment() sets this only under `longhaul run`.
  bool relays_interrupts = true;
  bool first_interrupt_cancels = false;  // This is --interrupt cancel.
  bool shows_notes = false;              // Only `longhaul run` sets this, unless it is given --quiet.

  // Reads the settings. An invalid value gets a warning, and its default is used.
  static Settings from_environment();
  std::map<std::string, std::optional<std::string>> to_environment() const;
};

// Gives a process that is a run of its own its settings, which from then on stand in for the environment's
// throughout this header. Its forks share them, and the programs that it starts do not.
void adopt_settings(const Settings& settings);

}  // namespace longhaul::run_folder
