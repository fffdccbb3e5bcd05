#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/duration.h"
#include "base/result.h"
#include "driver/cuda_api.h"
#include "interpreter/device.h"

namespace longhaul::cpu_driver {

// The waits that a GPU adds to the program's order. docs/cpu-device.md describes each.
struct Stalls {
  bool loads = false;
  bool queues = false;
  bool occupancy = false;
  bool copies = false;
};

struct GpuSettings {
  int number = 0;        // This is the GPU's place in the machine, whatever CUDA_VISIBLE_DEVICES says.
  Duration watchdog{0};  // Zero means that it has none.
};

struct PlannedFailure {
  std::string name;               // If this is empty, calls of every name count.
  std::uint64_t count = 0;        // Zero means that no call fails.
  std::optional<CUresult> error;  // Without one, the context gets a fault.
};

struct Settings {
  interpreter::DeviceOptions device;  // Its memory is that of all the visible GPUs together.
  std::vector<GpuSettings> gpus;      // These are the visible GPUs, in CUDA's order.
  bool batches = false;
  Stalls stalls;
  std::size_t hardware_queues = 0;
  bool exclusive_managed = false;
  PlannedFailure failure;
  bool report = false;
};

// From the variables of environment.h. An empty one counts as unset.
Result<Settings> read_settings();

// Apart from the rest, since it is needed before cuInit. The newest if the variable is bad, which
// read_settings() reports.
int driver_version();

}  // namespace longhaul::cpu_driver
