#include "checkpoint/programs.h"

#include <algorithm>
#include <vector>

#include "platform/file.h"
#include "platform/paths.h"
#include "platform/temporary_folder.h"

namespace longhaul::checkpoint {
namespace {

// Each program makes its folder as it starts, so the numbers have no gap.
int count_programs(const std::string& folder) {
  int count = 1;
  while (platform::file_info(folder_of_program(folder, count + 1))) ++count;
  return count;
}

bool has_checkpoint(const std::string& folder) {
  return std::ranges::any_of(platform::list_folder(folder).value_or(std::vector<std::string>()),
                             [](const std::string& name) {
                               return name.starts_with("longhaul.checkpoint") && !name.ends_with(".tmp");
                             });
}

}  // namespace

std::string folder_of_program(const std::string& folder, int number) {
  return number == 1 ? folder : platform::join_path(folder, fmt::format("longhaul.program-{}", number));
}

int last_saved_program(const std::string& folder) {
  int number = count_programs(folder);
  while (number > 1 && !has_checkpoint(folder_of_program(folder, number))) --number;
  return number;
}

void remove_later_programs(const std::string& folder) {
  for (int number = count_programs(folder); number > 1; --number)
    platform::remove_folder(folder_of_program(folder, number));
}

}  // namespace longhaul::checkpoint
