// The C API's functions for devices.
#include <algorithm>

#include "api/boundary.h"
#include "doctor/device_choice.h"
#include "doctor/diagnosis.h"
#include "doctor/gpus.h"
#include "doctor/system.h"

namespace longhaul::api {
namespace {

struct Machine {
  doctor::Facts facts;
  std::vector<doctor::Watchdog> watchdogs;
  std::int32_t visible = 0;
};

// Reads the machine's GPUs once, since CUDA's list of devices is fixed for the life of a process.
const Machine& machine() {
  static const Machine* const read = [] {
    Machine found;
    doctor::read_system_settings("", found.facts);
    doctor::read_gpus(found.facts);
    found.watchdogs = doctor::diagnose(found.facts).gpu_watchdogs;
    for (const doctor::Gpu& gpu : found.facts.gpus) found.visible += gpu.cuda_index.value ? 1 : 0;
    return new Machine(std::move(found));
  }();
  return *read;
}

std::int32_t tristate(std::optional<bool> value) { return value ? static_cast<std::int32_t>(*value) : -1; }

}  // namespace
}  // namespace longhaul::api

longhaul_status longhaul_device_count(int32_t* count) {
  using namespace longhaul::api;
  return entry_point([&]() -> Outcome<> {
    if (!count) return invalid("the pointer for the count is null");
    *count = machine().visible;
    return {};
  });
}

longhaul_status longhaul_device_get(int32_t index, longhaul_device* device) {
  using namespace longhaul::api;
  return entry_point([&]() -> Outcome<> {
    if (index < 0 || index >= machine().visible)
      return invalid("there is no GPU {}: CUDA sees {}, counted from 0", index, machine().visible);
    const longhaul::doctor::Gpu& gpu = machine().facts.gpus[index];
    const longhaul::doctor::Watchdog& watchdog = machine().watchdogs[index];
    longhaul_device found = {.index = index,
                             .watchdog = tristate(watchdog.enabled.value),
                             .display = tristate(gpu.drives_display()),
                             .watchdog_seconds = watchdog.limit_s.value.value_or(-1)};
    gpu.name.value.value_or("").copy(found.name, sizeof found.name - 1);
    gpu.uuid.value.value_or("").copy(found.uuid, sizeof found.uuid - 1);
    return fill(device, found, "longhaul_device");
  });
}

longhaul_status longhaul_best_device(int32_t* index) {
  using namespace longhaul::api;
  return entry_point([&]() -> Outcome<> {
    if (!index) return invalid("the pointer for the index is null");
    const longhaul::doctor::Facts& facts = machine().facts;
    if (machine().visible == 0)
      return tl::unexpected(Failure{LONGHAUL_ERROR_NO_DEVICE, "no usable GPU: " + facts.cuda_problem});
    const auto choice = longhaul::doctor::choose_gpu(facts.gpus, "best");
    if (!choice) return tl::unexpected(Failure{LONGHAUL_ERROR_NO_DEVICE, choice.error().message});
    *index = static_cast<int32_t>(choice->index);
    return {};
  });
}
