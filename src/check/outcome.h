// What a check found.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/duration.h"
#include "check/comparison.h"

namespace longhaul::check {

// Each is empty where it was not measured.
struct GpuTimes {
  std::optional<Duration> sliced;
  std::optional<Duration> unsliced;

  std::optional<double> slowdown() const {
    if (!sliced || !unsliced || *unsliced == Duration::zero()) return std::nullopt;
    return in_seconds(*sliced) / in_seconds(*unsliced);
  }
};

struct KernelOutcome {
  std::string symbol;
  std::string unsliced_because;  // Empty if every launch was sliced.
  std::string method;            // This is as in the report of `longhaul run`, and empty where that has null.
  // These three counts are of the run that forced suspensions.
  std::uint64_t launches = 0;
  std::uint64_t slices = 0;
  std::uint64_t suspensions = 0;
  GpuTimes times;
  std::optional<CheckVerdict> verdict;  // Only a built-in kernel has one of its own.
};

// These hold no path and no name of a user or a machine.
struct Machine {
  std::string system;
  std::string driver;
  std::string gpu;
  std::string watchdog;
  std::optional<Duration> watchdog_limit;  // Empty only if there is known to be no watchdog.
};

struct Outcome {
  Judgement judgement;
  std::size_t results = 0;  // Of an unsliced run.
  int runs = 0;
  std::vector<KernelOutcome> kernels;
  GpuTimes times;
  std::vector<std::string> notes;
};

}  // namespace longhaul::check
