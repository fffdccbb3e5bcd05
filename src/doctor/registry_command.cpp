#include "doctor/registry_command.h"

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "doctor/lines.h"

namespace longhaul::doctor {
namespace {

using CommandWords = std::span<const std::string_view>;

constexpr size_t kMaxCommandWords = 64;

// A quoted word comes without its quotes. A prompt's `>` ends a word too.
std::vector<std::string_view> command_words(std::string_view line) {
  constexpr std::string_view kBetween = " \t>";
  std::vector<std::string_view> words;
  while (words.size() < kMaxCommandWords) {
    line.remove_prefix(std::min(line.find_first_not_of(kBetween), line.size()));
    if (line.empty()) break;
    const std::string_view ends = line[0] == '"' ? "\"" : line[0] == '\'' ? "'" : kBetween;
    if (ends != kBetween) line.remove_prefix(1);
    words.push_back(line.substr(0, line.find_first_of(ends)));
    line.remove_prefix(std::min(words.back().size() + 1, line.size()));
  }
  return words;
}

std::string_view option_value(CommandWords words, std::initializer_list<std::string_view> options) {
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (std::ranges::count(options, lower_case(words[i])) != 0) return words[i + 1];
  }
  return {};
}

// `type` is such as "REG_DWORD" or "DWord".
void set_data(RegistryValue& value, std::string_view type, std::string_view data) {
  const std::string lower_type = lower_case(type);
  const bool is_dword = lower_type.ends_with("dword");
  if (!is_dword && !lower_type.ends_with("qword")) {
    value.type = lower_type.ends_with("binary") ? "REG_BINARY" : "REG_SZ";
    return;
  }
  value.type = is_dword ? "REG_DWORD" : "REG_QWORD";
  value.number = lower_case(data).starts_with("0x") ? whole_number(data.substr(2), 16) : whole_number(data);
  if (is_dword && value.number > std::numeric_limits<std::uint32_t>::max()) value.number.reset();
}

// `words` starts with `add` or `delete`. Without /t, `reg add` writes a string.
RegistryValue read_reg(CommandWords words) {
  RegistryValue value = {.key = std::string(words[1]), .name = std::string(option_value(words, {"/v"}))};
  if (lower_case(words[0]) == "add")
    set_data(value, option_value(words, {"/t"}), option_value(words, {"/d"}));
  return value;
}

// `words` starts with the cmdlet. Without a type, PowerShell writes a number as a DWORD.
RegistryValue read_cmdlet(CommandWords words) {
  const auto argument = [&](size_t position, std::initializer_list<std::string_view> options) {
    const auto is_option = [](std::string_view word) { return word.starts_with('-'); };
    const bool by_position =
        position < words.size() && std::ranges::none_of(words.first(position + 1), is_option);
    return by_position ? words[position] : option_value(words, options);
  };
  RegistryValue value = {.key = std::string(argument(1, {"-path", "-literalpath"})),
                         .name = std::string(argument(2, {"-name"}))};
  // The key is then in a variable of the script.
  if (value.key.starts_with('$')) value.key.clear();
  const std::string_view type = option_value(words, {"-type", "-propertytype"});
  if (!lower_case(words[0]).starts_with("remove"))
    set_data(value, type.empty() ? "dword" : type, argument(3, {"-value"}));
  return value;
}

}  // namespace

std::optional<RegistryValue> read_registry_command(std::string_view line) {
  const std::vector<std::string_view> words = command_words(line);
  for (size_t i = 0; i + 2 < words.size(); ++i) {
    const std::string word = lower_case(words[i].substr(words[i].find_last_of("\\/@") + 1));
    const std::string verb = lower_case(words[i + 1]);
    if ((word == "reg" || word == "reg.exe") && (verb == "add" || verb == "delete"))
      return read_reg(CommandWords(words).subspan(i + 1));
    if (word == "set-itemproperty" || word == "new-itemproperty" || word == "remove-itemproperty")
      return read_cmdlet(CommandWords(words).subspan(i));
  }
  return std::nullopt;
}

}  // namespace longhaul::doctor
