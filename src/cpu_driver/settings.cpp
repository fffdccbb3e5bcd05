#include "cpu_driver/settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <numeric>
#include <optional>
#include <sstream>
#include <string_view>

#include "base/text.h"
#include "cpu_driver/environment.h"
#include "cpu_driver/gpu_identity.h"
#include "driver/cuda_api.h"
#include "driver/entry_points.h"
#include "platform/environment.h"

namespace longhaul::cpu_driver {
namespace {

constexpr std::uint64_t kMostMultiprocessors = 1024;
constexpr std::uint64_t kMostGpus = 8;
constexpr std::uint64_t kAnyNumber = std::numeric_limits<std::uint64_t>::max();
constexpr std::uint64_t kDefaultHardwareQueues = 8;
constexpr std::uint64_t kMostHardwareQueues = 32;

// The readers below throw this, and read_settings() returns its message.
struct BadSetting {
  std::string message;
};

std::string setting(const char* variable) { return platform::get_environment(variable).value_or(""); }

[[noreturn]] void reject_setting(const char* variable, std::string_view wanted) {
  throw BadSetting{fmt::format("{} is {}; give {}", variable, quote(setting(variable)), wanted)};
}

std::vector<std::string> read_list(const char* variable) {
  std::istringstream text(setting(variable));
  std::vector<std::string> entries;
  for (std::string entry; std::getline(text, entry, ',');) entries.push_back(entry);
  return entries;
}

std::optional<std::uint64_t> number_in(std::string_view text, std::uint64_t least, std::uint64_t most) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    return std::nullopt;
  }
  return value;
}

std::optional<std::uint64_t> read_number(const char* variable, std::uint64_t least, std::uint64_t most) {
  const std::string text = setting(variable);
  if (text.empty()) return std::nullopt;
  const std::optional<std::uint64_t> value = number_in(text, least, most);
  if (!value) reject_setting(variable, fmt::format("a whole number from {} to {}", least, most));
  return value;
}

// Returns the value whose word the variable holds, or `unset`.
template <class Value>
Value read_choice(const char* variable, Value unset,
                  const std::vector<std::pair<std::string_view, Value>>& all) {
  const std::string text = setting(variable);
  if (text.empty()) return unset;
  std::vector<std::string_view> words;
  for (const auto& [word, value] : all) {
    if (word == text) return value;
    words.push_back(word);
  }
  words.pop_back();
  reject_setting(variable, fmt::format("'{}' or '{}'", fmt::join(words, "', '"), all.back().first));
}

bool read_switch(const char* variable) {
  return read_choice(variable, false, {{"on", true}, {"off", false}});
}

// The last entry also stands for the GPUs after it.
std::vector<Duration> read_watchdogs() {
  std::vector<Duration> limits;
  for (const std::string& text : read_list(kWatchdogVariable)) {
    const Result<Duration> limit = text == "off" ? Duration{0} : parse_duration(text);
    if (!limit) throw BadSetting{fmt::format("{}: {}", kWatchdogVariable, limit.error().message)};
    if (limit->count() == 0 && text != "off")
      reject_setting(kWatchdogVariable, "a time above zero, or 'off'");
    limits.push_back(*limit);
  }
  limits.resize(kMostGpus, limits.empty() ? Duration{0} : Duration{limits.back()});
  return limits;
}

// A CUDA_VISIBLE_DEVICES that was meant for the machine's real GPUs must not hide the one CPU device.
std::vector<GpuSettings> read_gpus() {
  constexpr const char* kVisibleVariable = "CUDA_VISIBLE_DEVICES";
  const std::optional<std::uint64_t> count = read_number(kGpusVariable, 1, kMostGpus);
  std::vector<int> numbers(count.value_or(1));
  std::iota(numbers.begin(), numbers.end(), 0);
  if (count && platform::get_environment(kVisibleVariable)) {
    numbers = visible_gpus(read_list(kVisibleVariable), static_cast<int>(*count));
  }
  const std::vector<Duration> watchdogs = read_watchdogs();
  std::vector<GpuSettings> gpus;
  gpus.reserve(numbers.size());
  for (const int number : numbers) gpus.push_back({number, watchdogs[static_cast<std::size_t>(number)]});
  return gpus;
}

Stalls read_stalls() {
  std::vector<std::string> words = read_list(kStallsVariable);
  const auto take = [&](const char* word) { return std::erase(words, word) != 0; };
  const bool all = take("all");
  const Stalls stalls = {take("loads") || all, take("queues") || all, take("occupancy") || all,
                         take("copies") || all};
  take("off");
  if (!words.empty()) {
    reject_setting(kStallsVariable, "'off', 'all', or a list of 'loads', 'queues', 'occupancy' and 'copies'");
  }
  return stalls;
}

std::optional<CUresult> read_planned_error() {
  const std::string text = setting(kFailWithVariable);
  if (text.empty()) return CUDA_ERROR_OUT_OF_MEMORY;
  if (text == "fault") return std::nullopt;
  const std::optional<std::uint64_t> code = number_in(text, 1, CUDA_ERROR_UNKNOWN);
  if (!code) reject_setting(kFailWithVariable, "'fault', or an error code from 1 to 999");
  return static_cast<CUresult>(*code);
}

PlannedFailure read_failure() {
  const std::optional<CUresult> error = read_planned_error();
  const std::string text = setting(kFailCallVariable);
  if (text.empty()) return {};
  const std::size_t colon = text.find(':');
  const bool named = colon != std::string::npos;
  const std::string name = named ? text.substr(0, colon) : "";
  const std::optional<std::uint64_t> count = number_in(named ? text.substr(colon + 1) : text, 1, kAnyNumber);
  if (!count || (named && driver::select_entry_point(name, CUDA_VERSION, false) == nullptr)) {
    reject_setting(kFailCallVariable,
                   "a number from 1, or a driver call and a number, such as 'cuMemAlloc:2'");
  }
  return {name, *count, error};
}

interpreter::DeviceOptions read_device_options(std::size_t gpus) {
  using interpreter::ClockKind;
  using interpreter::Convergence;
  interpreter::DeviceOptions options;
  options.clock = read_choice(kClockVariable, ClockKind::Real,
                              {{"real", ClockKind::Real}, {"virtual", ClockKind::Virtual}});
  options.convergence = read_choice(kConvergenceVariable, Convergence::Earliest,
                                    {{"earliest", Convergence::Earliest},
                                     {"ptxas", Convergence::Ptxas},
                                     {"lockstep", Convergence::Lockstep}});
  options.seed = read_number(kSeedVariable, 0, kAnyNumber);
  interpreter::Limits& limits = options.limits;
  limits.multiprocessors = static_cast<std::uint32_t>(
      read_number(kMultiprocessorsVariable, 1, kMostMultiprocessors).value_or(limits.multiprocessors));
  limits.memory_bytes *= gpus;
  return options;
}

constexpr std::uint64_t kOldestVersion = 10000;

}  // namespace

int driver_version() {
  static const auto version = static_cast<int>(
      number_in(setting(kVersionVariable), kOldestVersion, CUDA_VERSION).value_or(CUDA_VERSION));
  return version;
}

Result<Settings> read_settings() {
  try {
    read_number(kVersionVariable, kOldestVersion, CUDA_VERSION);
    const std::vector<GpuSettings> gpus = read_gpus();
    return Settings{
        .device = read_device_options(gpus.size()),
        .gpus = gpus,
        .batches = read_switch(kBatchesVariable),
        .stalls = read_stalls(),
        .hardware_queues = number_in(setting("CUDA_DEVICE_MAX_CONNECTIONS"), 1, kMostHardwareQueues)
                               .value_or(kDefaultHardwareQueues),
        .exclusive_managed =
            read_choice(kManagedVariable, false, {{"concurrent", false}, {"exclusive", true}}),
        .failure = read_failure(),
        .report = read_switch(kReportVariable)};
  } catch (const BadSetting& bad) {
    return fail("{}", bad.message);
  }
}

}  // namespace longhaul::cpu_driver
