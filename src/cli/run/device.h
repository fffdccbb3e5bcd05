// Sets a command up to run under longhaul's hooks, on one device or the other.
#pragma once

#include <optional>
#include <string>

#include "base/duration.h"
#include "base/result.h"
#include "doctor/configured.h"
#include "platform/process.h"
#include "run_folder/settings.h"

namespace longhaul::cli {

struct RunDevice {
  std::string name;      // --device, as typed.
  std::string watchdog;  // --watchdog, as typed, or empty.
  bool cpu = false;
  std::optional<Duration> limit;  // The watchdog's, where it can be had without starting the driver.
};

Result<RunDevice> parse_device(const std::string& name, const std::string& watchdog);

// `slice` is as typed. "auto" is the default length, or less under a short watchdog.
Result<run_folder::Slicing> slicing_for(const RunDevice& device, const std::string& slice);

// `program` is the path of the file that the command runs. Says which GPU it chose, or which is better,
// unless `quiet`.
Result<void> use_device(platform::Command& command, const std::string& program, const RunDevice& device,
                        bool quiet = false);

// Returns whether kernels on a visible GPU can use ordinary host memory (HMM), or that cannot be learned. It
// starts the driver in another process.
bool may_reach_pageable_memory();

// `batching` is as typed, or empty. "on" also makes the CPU device simulate it.
Result<void> use_batching(platform::Command& command, const RunDevice& device, const std::string& batching);

struct ChosenGpu {
  doctor::Facts facts;
  std::optional<std::size_t> index;  // Among the facts' GPUs. Empty if there is no such GPU.
  doctor::Watchdog watchdog;
};

// Of the GPU with this UUID, or else of the one that --device `name` gives a program. It starts the driver.
ChosenGpu survey_gpu(const std::string& name, const std::string& uuid);

struct DeviceFailure {
  int code = 0;                         // The CUresult.
  bool sliced = false;                  // Whether the kernel in flight was.
  bool by_blocks = false;               // The `blocks` method sliced it.
  std::optional<Duration> launch_time;  // How long its last launch had run.
  std::string gpu_uuid;                 // Empty for the program's device 0.
};

// The likely cause and the next step, in one line; empty unless the code is 702, 719 or 999. On a GPU it
// starts the driver, which takes a moment.
std::string explain_failure(const RunDevice& device, const DeviceFailure& failure);

}  // namespace longhaul::cli
