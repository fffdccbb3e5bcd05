#include "platform/paths.h"

#include <dlfcn.h>
#include <link.h>
#include <pwd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "platform/environment.h"
#include "platform/posix/posix.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace longhaul::platform {
namespace {

using PathBuffer = std::array<char, PATH_MAX>;

Result<std::string> resolved_path(const std::string& path) {
  PathBuffer resolved{};
  if (::realpath(path.c_str(), resolved.data()) == nullptr) return os_failure("find", path);
  return resolved.data();
}

// Services and batch jobs often run with no HOME.
std::string home_folder() {
  std::string home = get_environment("HOME").value_or("");
  if (home.starts_with('/')) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::string storage(size_t{1} << 14, '\0');
  ::getpwuid_r(::geteuid(), &entry, storage.data(), storage.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

}  // namespace

std::string join_path(std::string_view folder, std::string_view name) {
  if (folder.empty() || name.starts_with('/')) return std::string(name);
  return fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", name);
}

std::string parent_path(std::string_view path) {
  const size_t slash = path.rfind('/', path.find_last_not_of('/'));
  if (slash == std::string_view::npos) return ".";
  const size_t last = path.find_last_not_of('/', slash);
  return last == std::string_view::npos ? "/" : std::string(path.substr(0, last + 1));
}

Result<std::string> absolute_path(std::string_view path) {
  if (path.starts_with('/')) return std::string(path);
  PathBuffer folder{};
  if (::getcwd(folder.data(), folder.size()) == nullptr)
    return os_failure("find the working folder for", path);
  return join_path(folder.data(), path);
}

Result<std::string> executable_path() { return resolved_path("/proc/self/exe"); }

Result<std::string> path_of_module_at(void* address) {
  Dl_info info{};
  void* handle = nullptr;
  if (::dladdr1(address, &info, &handle, RTLD_DL_LINKMAP) == 0)
    return fail("no executable or library holds {}", address);
  const std::string_view name = static_cast<const link_map*>(handle)->l_name;
  if (name.empty()) return executable_path();
  // The name may be relative to a working folder that has changed since. The origin is absolute.
  PathBuffer origin{};
  if (::dlinfo(handle, RTLD_DI_ORIGIN, origin.data()) != 0) return fail("cannot find {}", quote(name));
  return resolved_path(join_path(origin.data(), name.substr(name.rfind('/') + 1)));
}

Result<std::string> own_module_path() { return path_of_module_at(reinterpret_cast<void*>(&home_folder)); }

Result<std::string> library_folder() {
  const Result<std::string> executable = executable_path();
  if (!executable) return executable;
  return join_path(parent_path(parent_path(*executable)), "lib/longhaul");
}

Result<std::string> user_cache_folder() {
  const std::string chosen = get_environment("LONGHAUL_CACHE_DIR").value_or("");
  if (!chosen.empty()) return absolute_path(chosen);
  // The XDG specification says to ignore a relative path.
  const std::string xdg = get_environment("XDG_CACHE_HOME").value_or("");
  if (xdg.starts_with('/')) return join_path(xdg, "longhaul");
  const std::string home = home_folder();
  if (!home.starts_with('/'))
    return fail("this user has no home folder for the cache; set LONGHAUL_CACHE_DIR");
  return join_path(home, ".cache/longhaul");
}

std::optional<std::string> sanitizer_runtime_path() {
#ifdef __SANITIZE_ADDRESS__
  const Result<std::string> path = path_of_module_at(reinterpret_cast<void*>(&__asan_describe_address));
  if (path) return *path;
#endif
  return std::nullopt;
}

}  // namespace longhaul::platform
