#include "doctor/registry_file.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "base/text.h"
#include "doctor/lines.h"
#include "doctor/registry_command.h"

namespace longhaul::doctor {
namespace {

constexpr size_t kMaxRegistryValues = 1000;

// As in "TdrDelay: 60", but not in the title "TDR settings, 2024".
bool seems_to_set_tdr_value(std::string_view lower) {
  for (const std::string_view name : {"tdrd", "tdrl"}) {
    if (lower.find_first_of("=0123456789", lower.find(name)) != std::string_view::npos) return true;
  }
  return false;
}

// "3c,00,00,00"
std::optional<std::uint64_t> little_endian(std::string_view bytes, int count) {
  std::uint64_t number = 0;
  for (int i = 0; i < count; ++i) {
    const size_t comma = std::min(bytes.find(','), bytes.size());
    const auto byte = whole_number(trimmed(bytes.substr(0, comma)), 16);
    if (!byte || *byte > 0xff) return std::nullopt;
    number |= *byte << (8 * i);
    bytes.remove_prefix(std::min(comma + 1, bytes.size()));
  }
  return bytes.empty() ? std::optional(number) : std::nullopt;
}

// What follows the '='. False when it is malformed.
bool parse_registry_data(std::string_view text, RegistryValue& value) {
  const std::string data = lower_case(trimmed(text.substr(0, text.find(';'))));
  if (data == "-") return true;
  const size_t colon = data.find(':');
  const std::string_view type = trimmed(std::string_view(data).substr(0, colon));
  const std::string_view digits = trimmed(std::string_view(data).substr(colon + 1));
  if (type == "dword") {
    value.type = "REG_DWORD";
    if (digits.size() <= 8) value.number = whole_number(digits, 16);
  } else if (type == "hex(4)") {
    value.type = "REG_DWORD";
    value.number = little_endian(digits, 4);
  } else if (type == "hex(b)") {
    value.type = "REG_QWORD";
    value.number = little_endian(digits, 8);
  } else {
    value.type = data.starts_with('"') ? "REG_SZ" : "REG_BINARY";
    return data.starts_with('"') || type.starts_with("hex");
  }
  return value.number.has_value();
}

// A .reg file, PowerShell and a batch file each have their own.
bool is_comment(std::string_view line) {
  const std::string start = lower_case(line.substr(0, 5));
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{";", "#", "::", "rem ", "@rem ", "echo "},
      [&](std::string_view mark) { return start.starts_with(mark); });
}

class RegistryReader {
 public:
  RegistryReader(std::string_view text, const std::string& name) : lines_(text, name), name_(name) {}

  Result<std::vector<RegistryValue>> read() {
    while (const auto line = lines_.next()) {
      if (line->empty()) first_listed_ = values_.size();
      if (line->empty() || is_comment(*line)) continue;
      if (auto taken = take(continued(*line)); !taken) return tl::unexpected(taken.error());
      if (values_.size() > kMaxRegistryValues) {
        return fail("{} has more than {} TDR values; export only the key GraphicsDrivers", quote(name_),
                    kMaxRegistryValues);
      }
    }
    if (!recognised_) {
      return fail("{} has no registry header, key or value; export the key GraphicsDrivers with regedit",
                  quote(name_));
    }
    return values_;
  }

 private:
  // A batch file continues a line with ^, and PowerShell with a backquote.
  std::string continued(std::string_view line) {
    std::string whole(line);
    while (whole.ends_with(" ^") || whole.ends_with(" `")) {
      whole.pop_back();
      whole += lines_.next().value_or("");
    }
    return whole;
  }

  Result<void> take(std::string_view line) {
    const std::string lower = lower_case(line);
    if (auto command = read_registry_command(line)) return take_command(std::move(*command), line);
    if (lower.starts_with("windows registry editor") || lower.starts_with("regedit4")) {
      recognised_ = true;
    } else if (line.starts_with('[') && contains(line, "\\")) {
      open_key(line.substr(1, line.rfind(']') - 1));
    } else if (lower.starts_with("hk") || lower.starts_with("computer\\hk")) {
      open_key(line);
    } else if (const size_t end = line.find('"', 1); line.starts_with('"') && end != std::string_view::npos) {
      return take_assignment(line.substr(1, end - 1), trimmed(line.substr(end + 1)), line);
    } else if (const size_t type = line.find("REG_");
               type != std::string_view::npos && bears_on_watchdog(line.substr(0, type))) {
      return take_query_row(trimmed(line.substr(0, type)), line.substr(type), line);
    } else if (const size_t colon = line.find(" : "); colon != std::string_view::npos) {
      return take_listed(trimmed(line.substr(0, colon)), trimmed(line.substr(colon + 3)), line);
    } else if (!line.starts_with('@') && seems_to_set_tdr_value(lower)) {
      // Other lines are titles, or the rest of values that do not matter here.
      return malformed(line);
    }
    return {};
  }

  void open_key(std::string_view key) {
    recognised_ = true;
    key_ = trimmed(key);
    if (!key_.starts_with('-')) return;
    const std::string deleted = lower_case(key_.substr(1)) + '\\';
    std::erase_if(values_, [&](const RegistryValue& value) {
      return (lower_case(value.key) + '\\').starts_with(deleted);
    });
  }

  Result<void> take_assignment(std::string_view name, std::string_view rest, std::string_view line) {
    if (rest.starts_with('=')) recognised_ = true;
    if (!bears_on_watchdog(name)) return {};
    if (!rest.starts_with('=')) return malformed(line);
    RegistryValue value = {.key = key_, .name = std::string(name), .source = lines_.place()};
    std::string data(rest.substr(1));
    while (data.ends_with('\\')) {
      data.pop_back();
      data += lines_.next().value_or("");
    }
    if (!parse_registry_data(data, value)) return malformed(line);
    values_.push_back(value);
    return {};
  }

  Result<void> take_command(RegistryValue value, std::string_view line) {
    recognised_ = true;
    if (!bears_on_watchdog(value.name)) return {};
    if (value.type.ends_with("WORD") && !value.number) return not_a_number(line);
    value.source = lines_.place();
    values_.push_back(std::move(value));
    return {};
  }

  // PowerShell lists "TdrDelay : 60", with no type, and then the key of those values as PSPath. The first row
  // of Get-Item starts with the key's name.
  Result<void> take_listed(std::string_view name, std::string_view data, std::string_view line) {
    name.remove_prefix(name.find_last_of(" \t") + 1);
    if (name == "PSPath") {
      recognised_ = true;
      const std::string key = std::string(data) + wrapped_rest();
      for (size_t i = first_listed_; i < values_.size(); ++i) values_[i].key = key;
    }
    if (!bears_on_watchdog(name)) return {};
    return take_command({.name = std::string(name), .type = "REG_DWORD", .number = whole_number(data)}, line);
  }

  // Takes the lines into which a narrow window has wrapped the end of a path.
  std::string wrapped_rest() {
    std::string rest;
    for (Lines ahead = lines_; const auto line = ahead.next(); lines_ = ahead) {
      if (line->empty() || contains(*line, ":")) break;
      rest += *line;
    }
    return rest;
  }

  // "TdrDelay    REG_DWORD    0x3c", to which regedit's window adds " (60)".
  Result<void> take_query_row(std::string_view name, std::string_view rest, std::string_view line) {
    recognised_ = true;
    const std::string_view type = rest.substr(0, rest.find_first_of(" \t"));
    RegistryValue value = {
        .key = key_, .name = std::string(name), .type = std::string(type), .source = lines_.place()};
    if (type == "REG_DWORD" || type == "REG_QWORD") {
      const std::string_view data = trimmed(rest.substr(type.size()));
      if (data.starts_with("0x")) value.number = whole_number(data.substr(2, data.find(' ') - 2), 16);
      if (!value.number) return malformed(line);
    }
    values_.push_back(value);
    return {};
  }

  tl::unexpected<Error> malformed(std::string_view line) const {
    return fail(
        "{}: cannot tell what {} sets; write it with straight quotes and up to 8 hexadecimal digits, as "
        "\"TdrDelay\"=dword:0000003c for 60",
        lines_.place(), quote(line, 100));
  }

  tl::unexpected<Error> not_a_number(std::string_view line) const {
    return fail("{}: cannot tell what {} sets; write its number in decimal, such as 60", lines_.place(),
                quote(line, 200));
  }

  Lines lines_;
  std::string name_;
  std::string key_;
  size_t first_listed_ = 0;  // The values from this one on follow the last empty line.
  bool recognised_ = false;
  std::vector<RegistryValue> values_;
};

}  // namespace

bool bears_on_watchdog(std::string_view name) {
  const std::string lower = lower_case(trimmed(name));
  return lower.starts_with("tdr") || lower.starts_with("trd") || lower == "breakpointdelay" ||
         lower == "disablebugcheck";
}

Result<std::vector<RegistryValue>> parse_registry(std::string_view text, const std::string& name) {
  return RegistryReader(text, name).read();
}

}  // namespace longhaul::doctor
