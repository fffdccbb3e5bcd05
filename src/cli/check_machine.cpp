#include "cli/check_machine.h"

#include "cpu_driver/environment.h"
#include "doctor/diagnosis.h"
#include "platform/environment.h"
#include "platform/isolated_call.h"
#include "platform/system_name.h"
#include "run_folder/fields.h"

namespace longhaul::cli {
namespace {

constexpr Duration kLongestDriverStart = std::chrono::seconds(30);

// The fields are the platform, the driver, the GPU, the watchdog, and its limit in seconds if it is known.
Result<std::string> ask_about_gpu(const std::string& name) {
  const ChosenGpu chosen = survey_gpu(name, "");
  const doctor::Facts& facts = chosen.facts;
  if (!chosen.index) return fail("there is no GPU");
  const int version = facts.cuda_version.value_or(0);
  const auto& [enabled, limit] = chosen.watchdog;
  return run_folder::join_fields(
      {doctor::platform_name(facts.platform.value.value_or(doctor::Platform::Unknown)),
       fmt::format("{}, for CUDA {}.{}", facts.driver_version.empty() ? "unknown" : facts.driver_version,
                   version / 1000, version % 1000 / 10),
       facts.gpus[*chosen.index].name.value.value_or("unknown"),
       enabled.value ? (*enabled.value ? "on" : "none") : "unknown",
       limit.value ? fmt::format("{:.6f}s", *limit.value) : ""});
}

}  // namespace

std::string watchdog_to_simulate(const std::string& device, const std::string& watchdog) {
  if (device != "cpu" || !watchdog.empty()) return watchdog;
  return platform::get_environment(cpu_driver::kWatchdogVariable).value_or("");
}

check::Machine describe_machine(const RunDevice& device) {
  const std::string system = platform::system_name();
  if (device.cpu) {
    return {system, "longhaul's stand-in", cpu_driver::kDeviceName,
            device.limit ? "simulated, " + format_duration(*device.limit) : "none", device.limit};
  }
  const auto answer =
      platform::call_isolated([&] { return ask_about_gpu(device.name); }, kLongestDriverStart);
  std::vector<std::string> fields = run_folder::split_fields(answer.value_or(""));
  fields.resize(5, "unknown");
  check::Machine machine = {fmt::format("{} ({})", system, fields[0]), fields[1], fields[2], fields[3]};
  if (machine.watchdog == "none") return machine;
  // Where the limit is not known, the shortest that any platform has by default stands for it.
  const auto limit = parse_duration(fields[4]);
  machine.watchdog_limit = limit.value_or(
      std::chrono::round<Duration>(std::chrono::duration<double>(doctor::kWindowsLimitSeconds)));
  machine.watchdog +=
      fmt::format(", {}{}", limit ? "" : "taken to be ", format_duration(*machine.watchdog_limit));
  return machine;
}

}  // namespace longhaul::cli
