// Packs several strings into one, each ended by a NUL, for the statistics and the cache. No field may hold a
// NUL.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace longhaul::run_folder {

inline std::string join_fields(std::initializer_list<std::string_view> fields) {
  std::string joined;
  for (const std::string_view field : fields) joined.append(field).push_back('\0');
  return joined;
}

// A last field that has no NUL was cut short, and is left out.
inline std::vector<std::string> split_fields(std::string_view joined) {
  std::vector<std::string> fields;
  for (auto end = joined.find('\0'); end != std::string_view::npos; end = joined.find('\0')) {
    fields.emplace_back(joined.substr(0, end));
    joined.remove_prefix(end + 1);
  }
  return fields;
}

}  // namespace longhaul::run_folder
