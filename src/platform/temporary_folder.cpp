#include "platform/temporary_folder.h"

#include <ftw.h>

#include <cstdio>
#include <cstdlib>

#include "platform/environment.h"
#include "platform/paths.h"
#include "platform/posix.h"

namespace longhaul::platform {

Result<TemporaryFolder> TemporaryFolder::create() {
  std::string parent = get_environment("TMPDIR").value_or("");
  if (!parent.starts_with('/')) parent = "/tmp";
  std::string path = join_path(parent, "longhaul-XXXXXX");
  if (::mkdtemp(path.data()) == nullptr) return os_failure("create a temporary folder in", parent);
  return TemporaryFolder(std::move(path));
}

TemporaryFolder::~TemporaryFolder() {
  if (path_.empty()) return;
  const auto remove_one = [](const char* path, const struct stat*, int, FTW*) {
    std::remove(path);
    return 0;
  };
  ::nftw(path_.c_str(), remove_one, /*descriptors=*/16, FTW_DEPTH | FTW_PHYS);
}

std::string TemporaryFolder::path_of(std::string_view name) const { return join_path(path_, name); }

}  // namespace longhaul::platform
