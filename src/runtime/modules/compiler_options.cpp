#include "runtime/modules/compiler_options.h"

#include <algorithm>

namespace longhaul::runtime {
namespace {

std::string_view without_dashes(std::string_view option) {
  return option.substr(std::min(option.find_first_not_of(" -"), option.size()));
}

std::string_view option_name(std::string_view option) {
  option = without_dashes(option);
  return option.substr(0, option.find_first_of("= "));
}

}  // namespace

bool has_option(std::span<const std::string> options, std::string_view name) {
  return std::ranges::any_of(options, [&](const std::string& option) { return option_name(option) == name; });
}

std::string assembler_options_for(std::span<const std::string> options) {
  std::string text;
  for (std::size_t i = 0; i < options.size(); ++i) {
    const std::string_view option = without_dashes(options[i]);
    const std::string_view name = option_name(option);
    const auto value = [&] {
      if (name.size() < option.size()) return std::string(option.substr(name.size() + 1));
      return i + 1 < options.size() ? options[++i] : std::string();
    };
    if (name == "Xptxas" || name == "ptxas-options") {
      text += " " + value();
    } else if (name == "fmad" || name == "maxrregcount" || name == "Ofc" || name == "Ofast-compile") {
      text += " -" + std::string(name) + " " + value();
    } else if (name == "G" || name == "device-debug" || name == "g") {
      text += " -g";
    } else if (name == "O0") {
      text += " -O0";
    }
  }
  std::ranges::replace(text, ',', ' ');
  return text.empty() ? text : text.substr(1);
}

}  // namespace longhaul::runtime
