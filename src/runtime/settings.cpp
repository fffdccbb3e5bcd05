#include "runtime/settings.h"

#include "base/log.h"
#include "base/text.h"
#include "platform/environment.h"

namespace longhaul::runtime {
namespace {

constexpr const char* kSliceVariable = "LONGHAUL_RUN_SLICE";
constexpr const char* kStrictVariable = "LONGHAUL_RUN_STRICT";
constexpr const char* kCpuDeviceVariable = "LONGHAUL_RUN_CPU_DEVICE";
constexpr const char* kLedgerVariable = "LONGHAUL_RUN_LEDGER";

std::string slicing_text(const Slicing& slicing) {
  if (slicing.mode == Slicing::Mode::Timed) return fmt::format("{}ns", slicing.length.count());
  return slicing.mode == Slicing::Mode::Off ? "off" : "stress";
}

}  // namespace

std::optional<Duration> Slicing::patience() const {
  if (mode == Mode::Off) return std::nullopt;
  return mode == Mode::Stress ? kDefaultSlice : length;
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

Settings Settings::from_environment() {
  Settings settings;
  if (const auto text = platform::get_environment(kSliceVariable)) {
    const auto slicing = parse_slicing(*text);
    if (!slicing) log_warning("ignoring {}: {}", kSliceVariable, slicing.error().message);
    settings.slicing = slicing.value_or(Slicing{});
  }
  settings.strict = platform::get_environment(kStrictVariable) == "1";
  settings.cpu_device = platform::get_environment(kCpuDeviceVariable) == "1";
  settings.ledger_folder = platform::get_environment(kLedgerVariable).value_or("");
  return settings;
}

std::map<std::string, std::optional<std::string>> Settings::to_environment() const {
  return {{kSliceVariable, slicing_text(slicing)},
          {kStrictVariable, strict ? "1" : "0"},
          {kCpuDeviceVariable, cpu_device ? "1" : "0"},
          {kLedgerVariable, ledger_folder}};
}

}  // namespace longhaul::runtime
