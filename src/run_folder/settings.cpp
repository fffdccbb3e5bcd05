#include "run_folder/settings.h"

#include <algorithm>
#include <atomic>
#include <charconv>

#include "base/log.h"
#include "base/text.h"
#include "platform/environment.h"
#include "platform/paths.h"
#include "run_folder/status_page.h"

namespace longhaul::run_folder {
namespace {

constexpr const char* kSliceVariable = "LONGHAUL_RUN_SLICE";
constexpr const char* kLinkedSliceVariable = "LONGHAUL_SLICE";
constexpr const char* kStrictVariable = "LONGHAUL_RUN_STRICT";
constexpr const char* kCpuDeviceVariable = "LONGHAUL_RUN_CPU_DEVICE";
constexpr const char* kTimeoutVariable = "LONGHAUL_RUN_TIMEOUT";
constexpr const char* kDutyVariable = "LONGHAUL_RUN_DUTY";
constexpr const char* kTraceVariable = "LONGHAUL_RUN_TRACE";
constexpr const char* kReportVariable = "LONGHAUL_RUN_REPORT";
constexpr const char* kCheckedVariable = "LONGHAUL_RUN_CHECKED";
constexpr const char* kForceVariable = "LONGHAUL_RUN_FORCE";
constexpr const char* kNotesVariable = "LONGHAUL_RUN_NOTES";
constexpr const char* kFolderVariable = "LONGHAUL_RUN_FOLDER";
constexpr const char* kPageVariable = "LONGHAUL_RUN_PAGE";
constexpr const char* kInterruptVariable = "LONGHAUL_RUN_INTERRUPT_CANCELS";

std::atomic<const Settings*> adopted_settings;

template <class Value>
std::optional<Value> read_setting(const char* variable, Result<Value> (*parse)(std::string_view)) {
  const std::string text = platform::get_environment(variable).value_or("");
  if (text.empty()) return std::nullopt;
  const Result<Value> value = parse(text);
  if (value) return *value;
  log_warning("ignoring {}: {}", variable, value.error().message);
  return std::nullopt;
}

std::string slicing_text(const Slicing& slicing) {
  if (slicing.mode == Slicing::Mode::Timed) return fmt::format("{}ns", slicing.length.count());
  return slicing.mode == Slicing::Mode::Off ? "off" : "stress";
}

}  // namespace

std::optional<Duration> Slicing::patience() const {
  if (mode == Mode::Off) return std::nullopt;
  return mode == Mode::Stress ? kDefaultSlice : length;
}

Slicing default_slicing(std::optional<Duration> watchdog_limit) {
  constexpr int kSlicesInLimit = 20;
  if (!watchdog_limit) return {};
  return {.length = std::clamp(*watchdog_limit / kSlicesInLimit, Duration(1), kDefaultSlice)};
}

Result<Slicing> parse_slicing(std::string_view text) {
  if (text == "off") return Slicing{.mode = Slicing::Mode::Off};
  if (text == "stress") return Slicing{.mode = Slicing::Mode::Stress, .length = Duration::zero()};
  const auto length = parse_duration(text);
  if (!length) return tl::unexpected(length.error());
  if (*length <= Duration::zero()) {
    return fail("a slice of {} has no length; give a longer one, such as 50ms, or off, or stress",
                quote(text));
  }
  return Slicing{.length = *length};
}

Result<double> parse_duty(std::string_view text) {
  std::string packed(text);
  std::erase_if(packed, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  double percent = 0;
  const auto [rest, error] = std::from_chars(packed.data(), packed.data() + packed.size(), percent);
  if (error == std::errc() && std::string_view(rest) == "%" && percent >= 0.1 && percent <= 100)
    return percent / 100;
  return fail("{} is not a percentage from 0.1% to 100%; write one such as 50%", quote(text, 60));
}

void adopt_settings(const Settings& settings) {
  auto* const kept = new Settings(settings);
  kept->stats_folder = platform::join_path(settings.run_folder, kStatsFolder);
  adopted_settings = kept;
}

bool is_under_run() { return !RunPlace::from_environment().folder.empty(); }

RunPlace RunPlace::from_environment() {
  if (const Settings* adopted = adopted_settings) return {adopted->run_folder, adopted->page_alias};
  return {platform::get_environment(kFolderVariable).value_or(""),
          platform::get_environment(kPageVariable).value_or("")};
}

Settings Settings::from_environment() {
  if (const Settings* adopted = adopted_settings) return *adopted;
  Settings settings;
  settings.relays_interrupts = is_under_run();
  auto slicing = read_setting(kSliceVariable, parse_slicing);
  if (!slicing) slicing = read_setting(kLinkedSliceVariable, parse_slicing);
  settings.slicing = slicing.value_or(Slicing{});
  settings.allowed =
      read_setting(slicing::kAllowVariable, slicing::parse_allowances).value_or(slicing::Allowances{});
  settings.shows_notes = platform::get_environment(kNotesVariable) == "1";
  settings.strict = platform::get_environment(kStrictVariable) == "1";
  settings.cpu_device = platform::get_environment(kCpuDeviceVariable) == "1";
  settings.timeout = read_setting(kTimeoutVariable, parse_duration);
  settings.duty = read_setting(kDutyVariable, parse_duty).value_or(1);
  settings.trace = platform::get_environment(kTraceVariable) == "1";
  settings.reports = platform::get_environment(kReportVariable) == "1";
  settings.checked = platform::get_environment(kCheckedVariable) == "1";
  settings.forces_suspensions = platform::get_environment(kForceVariable) == "1";
  settings.first_interrupt_cancels = platform::get_environment(kInterruptVariable) == "1";
  const RunPlace place = RunPlace::from_environment();
  settings.run_folder = place.folder;
  settings.page_alias = place.page_alias;
  if (!settings.run_folder.empty())
    settings.stats_folder = platform::join_path(settings.run_folder, kStatsFolder);
  return settings;
}

std::map<std::string, std::optional<std::string>> Settings::to_environment() const {
  return {{kSliceVariable, slicing_text(slicing)},
          {slicing::kAllowVariable, slicing::allowances_text(allowed)},
          {kNotesVariable, shows_notes ? "1" : "0"},
          {kStrictVariable, strict ? "1" : "0"},
          {kCpuDeviceVariable, cpu_device ? "1" : "0"},
          {kTimeoutVariable, timeout ? fmt::format("{}ns", timeout->count()) : ""},
          {kDutyVariable, fmt::format("{}%", duty * 100)},
          {kTraceVariable, trace ? "1" : "0"},
          {kReportVariable, reports ? "1" : "0"},
          {kCheckedVariable, checked ? "1" : "0"},
          {kForceVariable, forces_suspensions ? "1" : "0"},
          {kInterruptVariable, first_interrupt_cancels ? "1" : "0"},
          {kPageVariable, page_alias},
          {kFolderVariable, run_folder}};
}

}  // namespace longhaul::run_folder
