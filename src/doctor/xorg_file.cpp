#include "doctor/xorg_file.h"

#include <algorithm>

#include "base/text.h"
#include "doctor/lines.h"
#include "platform/file.h"
#include "platform/paths.h"

namespace longhaul::doctor {
namespace {

constexpr std::uint64_t kMaxXorgBytes = 1 << 20;
constexpr size_t kMaxXorgSections = 1000;

// A bare word, and the quoted strings that follow it, on its line or later ones.
struct XorgEntry {
  std::string keyword;
  std::vector<std::string> strings;
  std::string place;
};

Result<std::vector<XorgEntry>> xorg_entries(std::string_view text, const std::string& name) {
  std::vector<XorgEntry> entries;
  Lines lines(text, name);
  while (const auto line = lines.next()) {
    bool after_interactive = false;
    for (std::string_view rest = *line; !rest.empty() && !rest.starts_with('#');) {
      const bool quoted = rest.starts_with('"');
      const size_t end = quoted ? rest.find('"', 1) : std::min(rest.find_first_of(" \t\"#"), rest.size());
      if (end == std::string_view::npos) {
        return fail("{}: a quote is not closed in {}", lines.place(), quote(*line, 100));
      }
      const std::string_view word = quoted ? rest.substr(1, end - 1) : rest.substr(0, end);
      const std::string bare = xorg_name(word);
      const bool follows_keyword =
          !entries.empty() && entries.back().strings.empty() &&
          (entries.back().keyword == "option" || entries.back().keyword == "section");
      const bool is_keyword =
          bare == "option" || bare.ends_with("section") || bare == "driver" || bare == "identifier";
      if (quoted) {
        if (!entries.empty()) entries.back().strings.emplace_back(word);
      } else if ((after_interactive && !is_keyword) || (follows_keyword && contains(bare, "interactive"))) {
        return fail(
            "{}: X cannot read {}; put the name and the value in straight quotes, as Option \"Interactive\" "
            "\"0\"",
            lines.place(), quote(*line, 100));
      } else {
        entries.push_back({.keyword = bare, .place = lines.place()});
      }
      after_interactive = quoted && follows_keyword && bare.ends_with("interactive");
      rest = trimmed(rest.substr(end + (quoted ? 1 : 0)));
    }
  }
  return entries;
}

void add_xorg_entry(const XorgEntry& entry, XorgSection& section) {
  const std::string first = xorg_name(entry.strings.front());
  if (entry.keyword == "identifier") section.identifier = first;
  if (entry.keyword == "driver") section.driver = first;
  if (entry.keyword == "matchdriver") section.match_driver = first;
  if (entry.keyword == "busid") section.bus_id = first;
  if (entry.keyword == "device") section.device = first;
  if (entry.keyword == "monitor") section.monitor = first;
  if (entry.keyword == "option" && (first == "interactive" || first == "nointeractive")) {
    section.interactive.push_back({.name = first, .source = entry.place});
    if (entry.strings.size() > 1) section.interactive.back().value = entry.strings[1];
  }
}

void add_conf_files(const std::string& folder, std::vector<std::string>& paths) {
  for (const std::string& name : platform::list_folder(folder).value_or(std::vector<std::string>())) {
    const std::string path = platform::join_path(folder, name);
    const auto info = platform::file_info(path);
    if (!info || info->kind != platform::FileKind::kRegular) continue;
    if (name.ends_with(".conf") && !name.starts_with('.') && name != "xorg.conf") paths.push_back(path);
  }
}

}  // namespace

std::string xorg_name(std::string_view text) {
  std::string name = lower_case(text);
  std::erase_if(name, [](char c) { return c == ' ' || c == '\t' || c == '_'; });
  return name;
}

Result<std::vector<XorgSection>> parse_xorg(std::string_view text, const std::string& name) {
  const auto entries = xorg_entries(text, name);
  if (!entries) return tl::unexpected(entries.error());
  std::vector<XorgSection> sections;
  XorgSection outside;
  bool open = false;
  for (const XorgEntry& entry : *entries) {
    if (entry.keyword == "endsection") open = false;
    if (entry.strings.empty()) continue;
    if (entry.keyword != "section") {
      if (!open && entry.keyword == "option") outside.source = entry.place;
      add_xorg_entry(entry, open ? sections.back() : outside);
    } else if (open) {
      break;
    } else {
      open = true;
      sections.push_back({.kind = xorg_name(entry.strings.front()), .source = entry.place});
    }
  }
  if (open)
    return fail("{}: this Section has no EndSection, so X cannot read the file", sections.back().source);
  if (sections.empty() && outside.source.empty() && !entries->empty()) {
    return fail("{} has no Section or Option, so it is not an X configuration", quote(name));
  }
  if (!outside.interactive.empty()) sections.push_back(outside);
  return sections;
}

std::vector<std::string> xorg_files_in(const std::string& folder) {
  std::vector<std::string> paths;
  add_conf_files(platform::join_path(folder, "xorg.conf.d"), paths);
  add_conf_files(folder, paths);
  if (const std::string main = platform::join_path(folder, "xorg.conf"); platform::file_info(main))
    paths.push_back(main);
  return paths;
}

Result<std::vector<XorgSection>> read_xorg_files(const std::vector<std::string>& paths) {
  std::vector<XorgSection> all;
  size_t count = 0;
  for (const std::string& path : paths) {
    const auto text = read_text(path, kMaxXorgBytes);
    if (!text) return tl::unexpected(text.error());
    auto sections = parse_xorg(*text, input_name(path));
    if (!sections) return sections;
    all.insert(all.end(), sections->begin(), sections->end());
    for (const XorgSection& section : *sections) count += 1 + section.interactive.size();
    if (count > kMaxXorgSections)
      return fail("{} goes over the limit of {} sections and Interactive options", quote(path),
                  kMaxXorgSections);
  }
  return all;
}

}  // namespace longhaul::doctor
