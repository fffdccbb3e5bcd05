#include "platform/runtime_folder.h"

#include <sys/stat.h>

#include <set>

#include "platform/environment.h"
#include "platform/paths.h"
#include "platform/posix/posix.h"

namespace longhaul::platform {
namespace {

std::string login_folder() { return get_environment("XDG_RUNTIME_DIR").value_or(""); }

// `parents` are tried before the folders that outlast a login.
std::vector<std::string> runtime_folder_candidates(std::vector<std::string> parents) {
  const std::string name = fmt::format("longhaul-{}", ::geteuid());
  if (const std::string chosen = get_environment("LONGHAUL_RUNTIME_DIR").value_or(""); !chosen.empty())
    return {join_path(absolute_path(chosen).value_or(chosen), name)};
  std::vector<std::string> candidates;
  parents.insert(parents.end(), {"/tmp", get_environment("TMPDIR").value_or(""), "/dev/shm"});
  for (const std::string& parent : parents) {
    if (parent.starts_with('/')) candidates.push_back(join_path(parent, name));
  }
  return candidates;
}

Result<struct stat> check_runtime_folder(const std::string& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return os_failure("use the folder", path);
  if (!S_ISDIR(status.st_mode) || status.st_uid != ::geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    return fail("cannot use {}: it is not a folder that is yours alone", quote(path));
  if (::access(path.c_str(), W_OK) != 0) return os_failure("write to", path);
  return status;
}

}  // namespace

std::vector<std::string> runtime_folder_places(bool must_outlast_login) {
  return runtime_folder_candidates({must_outlast_login ? "" : login_folder()});
}

Result<void> make_runtime_folder(const std::string& path) {
  if (::mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) return os_failure("create the folder", path);
  return check_runtime_folder(path).map([](const struct stat& /*unused*/) {});
}

std::vector<std::string> find_runtime_folders() {
  std::vector<std::string> found;
  std::set<std::pair<dev_t, ino_t>> seen;
  for (const std::string& path :
       runtime_folder_candidates({login_folder(), fmt::format("/run/user/{}", ::geteuid())})) {
    const auto status = check_runtime_folder(path);
    if (status && seen.emplace(status->st_dev, status->st_ino).second) found.push_back(path);
  }
  return found;
}

}  // namespace longhaul::platform
