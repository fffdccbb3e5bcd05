#include "checkpoint/appended_list.h"

#include <set>
#include <sstream>

#include "checkpoint/host.h"
#include "platform/file.h"
#include "platform/paths.h"

namespace longhaul::checkpoint {
namespace {

constexpr std::uint64_t kLargestList = std::uint64_t{1} << 30;

}  // namespace

void record_appended_sizes(const std::string& folder, std::string_view event) {
  const std::string list = platform::join_path(folder, kAppendedListName);
  std::istringstream records(platform::read_file(list, kLargestList).value_or(""));
  std::set<std::string> paths;
  for (std::string record; std::getline(records, record, '\0');) {
    const std::size_t start = record.find(" /");
    if (start != std::string::npos) paths.insert(record.substr(start + 1));
  }
  std::string added;
  for (const std::string& path : paths) {
    const auto info = platform::file_info(path);
    added += fmt::format("{} {} {}", event, info ? info->size : 0, path) + '\0';
  }
  // Without the record, the run counts as killed or as not resumed. That must not keep it from going on.
  if (!added.empty()) (void)platform::append_to_file(list, added);
}

Result<void> drop_appended_list_of_others(const std::string& folder, std::string_view identity) {
  const std::string list = platform::join_path(folder, kAppendedListName);
  const auto records = platform::read_file(list, kLargestList);
  if (!records || records->starts_with(fmt::format("{} {}", platform::kCommandRecord, identity) + '\0'))
    return {};
  return platform::remove_file(list);
}

}  // namespace longhaul::checkpoint
