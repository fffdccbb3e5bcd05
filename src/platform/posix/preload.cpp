#include "platform/preload.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/text.h"
#include "platform/environment.h"
#include "platform/paths.h"

namespace longhaul::platform {

Result<std::string> loader_safe_folder(const std::string& folder) {
  if (folder.find_first_of(" :;$") == std::string::npos) return folder;
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0)
    return fail("cannot open {}: {}", quote(folder), std::generic_category().message(errno));
  std::string alias = fmt::format("/proc/{}/fd/{}", getpid(), descriptor);
  if (access(alias.c_str(), X_OK) == 0) return alias;
  close(descriptor);
  return fail("cannot preload from {} without /proc; move longhaul to a path with no space or colon",
              quote(folder));
}

void add_preloaded_libraries(Command& command, const std::vector<std::string>& paths) {
  std::string list = get_environment("LD_PRELOAD").value_or("");
  if (const auto sanitizer = sanitizer_runtime_path()) list = *sanitizer + (list.empty() ? "" : ":") + list;
  for (const std::string& path : paths) list += (list.empty() ? "" : ":") + path;
  command.environment["LD_PRELOAD"] = list;
  // AddressSanitizer's shared runtime would end a program that it is linked to, for not coming first. The
  // interposer tells it the same, but a program's own default options replace the interposer's.
  constexpr const char* kOptions = "ASAN_OPTIONS";
  const auto given = command.environment.find(kOptions);
  const auto options = given == command.environment.end() ? get_environment(kOptions) : given->second;
  command.environment[kOptions] = "verify_asan_link_order=0" + (options ? ":" + *options : "");
}

void remove_preloaded_libraries(Command& command) { command.environment["LD_PRELOAD"] = std::nullopt; }

void prepend_library_folder(Command& command, const std::string& folder) {
  const std::string list = get_environment("LD_LIBRARY_PATH").value_or("");
  command.environment["LD_LIBRARY_PATH"] = list.empty() ? folder : folder + ":" + list;
}

}  // namespace longhaul::platform
