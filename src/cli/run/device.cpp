#include "cli/run/device.h"

#include <vector>

#include "base/duration.h"
#include "base/log.h"
#include "base/text.h"
#include "cpu_driver/environment.h"
#include "doctor/device_choice.h"
#include "doctor/diagnosis.h"
#include "doctor/failure.h"
#include "doctor/gpus.h"
#include "doctor/system.h"
#include "driver/availability.h"
#include "driver/driver.h"
#include "image/host_file.h"
#include "platform/environment.h"
#include "platform/file.h"
#include "platform/isolated_call.h"
#include "platform/paths.h"
#include "platform/preload.h"
#include "runtime/interface.h"

namespace longhaul::cli {
namespace {

constexpr Duration kDriverPatience = std::chrono::seconds(30);

// Returns the folder under the name that the loader was given. The loader would merely warn about a missing
// library, and run the program unprotected.
Result<std::string> preload_with(platform::Command& command, const std::vector<std::string>& others) {
  const auto folder = platform::library_folder();
  if (!folder) return folder;
  auto alias = platform::file_info(*folder) ? platform::loader_safe_folder(*folder) : folder;
  if (!alias) return alias;

  std::vector<std::string> names = {LONGHAUL_RUNTIME_LIBRARY, LONGHAUL_INTERPOSER_LIBRARY};
  names.insert(names.end(), others.begin(), others.end());
  std::vector<std::string> paths;
  for (const std::string& name : names) {
    if (const std::string path = platform::join_path(*folder, name); !platform::file_info(path)) {
      return fail("{} is missing; build or install longhaul again", quote(path));
    }
    // The interposer loads the runtime, and only in a process that uses CUDA.
    if (name != LONGHAUL_RUNTIME_LIBRARY) paths.push_back(platform::join_path(*alias, name));
  }
  platform::add_preloaded_libraries(command, paths);
  return alias;
}

Result<std::optional<Duration>> parse_watchdog(const std::string& watchdog, bool cpu_device) {
  if (watchdog.empty()) return std::nullopt;
  if (!cpu_device)
    return fail("--watchdog simulates a watchdog on the CPU device; add --device cpu, or drop it");
  if (watchdog == "off") return std::nullopt;
  const auto limit = parse_duration(watchdog);
  if (!limit) return fail("--watchdog: {}", limit.error().message);
  if (*limit <= Duration::zero()) {
    return fail("--watchdog: {} would kill every launch; give a longer time, such as 2s", quote(watchdog));
  }
  return *limit;
}

// Asking starts the driver, which would add hundreds of milliseconds to every run.
bool must_ask_for_gpus(const std::string& name) {
  if (name == "gpu" || name == "0") return false;
  return name != "auto" || (!doctor::environment_settles_gpu() && doctor::may_have_choice_of_gpu(""));
}

// The new CUDA_VISIBLE_DEVICES, a newline, and the note.
Result<std::string> ask_for_gpus(const std::string& name) {
  doctor::Facts facts;
  doctor::read_gpus(facts);
  if (!facts.cuda_problem.empty() && name != "auto") return fail("{}", facts.cuda_problem);
  const auto choice =
      doctor::choose_gpu(facts.gpus, name, platform::get_environment("CUDA_VISIBLE_DEVICES").value_or(""));
  if (!choice) return tl::unexpected(choice.error());
  return choice->visible_devices + '\n' + choice->note;
}

Result<void> use_gpu(platform::Command& command, const std::string& name, bool quiet) {
  // Before the check below, which may start the driver here, after which a child cannot use it.
  const bool asks = must_ask_for_gpus(name) && !(name == "auto" && quiet);
  const Result<std::string> answer =
      asks ? platform::call_isolated([&] { return ask_for_gpus(name); }, kDriverPatience) : "\n";
  if (const auto available = driver::check_gpu_available(); !available) {
    return fail("no usable GPU: {}. To run without one, add --device cpu", available.error().message);
  }
  if (answer) {
    const size_t end = answer->find('\n');
    if (end != 0) command.environment["CUDA_VISIBLE_DEVICES"] = answer->substr(0, end);
    if (end + 1 < answer->size() && !quiet) log_note("{}", answer->substr(end + 1));
  } else if (name != "auto") {
    return fail("--device: {}", answer.error().message);
  }
  return preload_with(command, {}).map([](const std::string& /*unused*/) {});
}

Result<void> use_cpu_device(platform::Command& command, const std::string& program,
                            const std::string& watchdog) {
  const auto file = platform::read_file(program, image::kMaxImageBytes);
  if (file && image::runtime_linkage(*file) == image::RuntimeLinkage::Static) {
    return fail("{} has the CUDA runtime linked in, which the CPU device cannot stand in for; {}",
                quote(program), cpu_driver::kRuntimeCure);
  }
  std::vector<std::string> libraries;
  libraries.reserve(cpu_driver::kPreloadedLibraries.size());
  for (const char* name : cpu_driver::kPreloadedLibraries) {
    libraries.push_back(platform::join_path(cpu_driver::kLibraryFolder, name));
  }
  const auto folder = preload_with(command, libraries);
  if (!folder) return tl::unexpected(folder.error());
  platform::prepend_library_folder(command, platform::join_path(*folder, cpu_driver::kLibraryFolder));
  if (!watchdog.empty()) command.environment[cpu_driver::kWatchdogVariable] = watchdog;
  return {};
}

}  // namespace

Result<RunDevice> parse_device(const std::string& name, const std::string& watchdog) {
  if (name != "gpu" && name != "cpu" && !doctor::names_gpu(name)) {
    return fail("--device: there is no device {}; choose auto, best, gpu, cpu, or a GPU's CUDA index or UUID",
                quote(name));
  }
  const auto limit = parse_watchdog(watchdog, name == "cpu");
  if (!limit) return tl::unexpected(limit.error());
  RunDevice device = {.name = name, .watchdog = watchdog, .cpu = name == "cpu", .limit = *limit};
  // Only a Jetson's limit can be under a second, and so too close to the default slice.
  if (const auto seconds = doctor::read_jetson_switch("").limit_s.value; seconds && !device.cpu) {
    device.limit = std::chrono::round<Duration>(std::chrono::duration<double>(*seconds));
  }
  return device;
}

Result<run_folder::Slicing> slicing_for(const RunDevice& device, const std::string& slice) {
  if (slice != "auto") return run_folder::parse_slicing(slice);
  return run_folder::default_slicing(device.limit);
}

Result<void> use_device(platform::Command& command, const std::string& program, const RunDevice& device,
                        bool quiet) {
  return device.cpu ? use_cpu_device(command, program, device.watchdog)
                    : use_gpu(command, device.name, quiet);
}

bool may_reach_pageable_memory() {
  const auto ask = []() -> Result<std::string> {
    const auto loaded = driver::Driver::load();
    if (!loaded) return tl::unexpected(loaded.error());
    const driver::Driver& api = **loaded;
    int count = 0;
    if (api.cuInit(0) != CUDA_SUCCESS || api.cuDeviceGetCount(&count) != CUDA_SUCCESS || count == 0)
      return "unknown";
    for (int index = 0; index < count; ++index) {
      CUdevice device = 0;
      int reaches = 1;
      if (api.cuDeviceGet(&device, index) == CUDA_SUCCESS)
        api.cuDeviceGetAttribute(&reaches, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device);
      if (reaches != 0) return "yes";
    }
    return "no";
  };
  return platform::call_isolated(ask, kDriverPatience).value_or("unknown") != "no";
}

Result<void> use_batching(platform::Command& command, const RunDevice& device, const std::string& batching) {
  if (batching.empty()) return {};
  if (batching != "auto" && batching != "on" && batching != "off")
    return fail("--batching: there is no mode {}; choose auto, on or off", quote(batching, 60));
  command.environment[run_folder::kBatchingVariable] = batching;
  if (device.cpu && batching == "on") command.environment[cpu_driver::kBatchesVariable] = batching;
  return {};
}

ChosenGpu survey_gpu(const std::string& name, const std::string& uuid) {
  doctor::Facts facts;
  doctor::read_system_settings("", facts);
  doctor::read_gpus(facts);
  const std::string ordered = must_ask_for_gpus(name) ? name : "0";
  const auto choice = doctor::choose_gpu(facts.gpus, uuid.empty() ? ordered : uuid);
  if (!choice || facts.gpus.empty()) return {facts};
  return {facts, choice->index, doctor::diagnose(facts).gpu_watchdogs[choice->index]};
}

std::string explain_failure(const RunDevice& device, const DeviceFailure& failure) {
  if (!doctor::may_mean_reset(failure.code)) return "";
  doctor::KernelFailure known = {.code = failure.code,
                                 .sliced = failure.sliced,
                                 .launch_time = failure.launch_time,
                                 .simulated = device.cpu,
                                 .by_blocks = failure.by_blocks};
  if (device.cpu) {
    if (device.limit) known.watchdog.limit_s.value = in_seconds(*device.limit);
    return doctor::likely_cause(known);
  }
  // The driver may hang after a reset.
  const auto explain = [&]() -> Result<std::string> {
    known.watchdog = survey_gpu(device.name, failure.gpu_uuid).watchdog;
    return doctor::likely_cause(known);
  };
  return platform::call_isolated(explain, std::chrono::seconds(10)).value_or(doctor::likely_cause(known));
}

}  // namespace longhaul::cli
