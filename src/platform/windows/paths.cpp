#include "platform/paths.h"

#include <algorithm>

#include "platform/environment.h"
#include "platform/file.h"
#include "platform/runtime_folder.h"
#include "platform/system_file.h"
#include "platform/temporary_folder.h"
#include "platform/windows/win32.h"

namespace longhaul::platform {
namespace {

constexpr std::string_view kSeparators = "\\/";

bool is_separator(char letter) { return letter == '\\' || letter == '/'; }

// Of "C:", "C:\", "\" or "\\server\share\". "\\?\C:\" has the last form.
std::size_t root_length(std::string_view path) {
  if (path.size() >= 2 && path[1] == ':') return path.size() > 2 && is_separator(path[2]) ? 3 : 2;
  if (path.empty() || !is_separator(path[0])) return 0;
  if (path.size() == 1 || !is_separator(path[1])) return 1;
  const std::size_t server_end = std::min(path.find_first_of(kSeparators, 2), path.size());
  return std::min(path.find_first_of(kSeparators, server_end + 1), path.size() - 1) + 1;
}

Result<std::string> runtime_folder_path() {
  const std::string chosen = get_environment("LONGHAUL_RUNTIME_DIR").value_or("");
  return (chosen.empty() ? user_data_folder() : absolute_path(chosen)).map([&](const std::string& parent) {
    return join_path(parent,
                     chosen.empty() ? "runs" : "longhaul-" + get_environment("USERNAME").value_or(""));
  });
}

}  // namespace

std::string join_path(std::string_view folder, std::string_view name) {
  if (folder.empty() || root_length(name) > 0) return std::string(name);
  return fmt::format("{}{}{}", folder, is_separator(folder.back()) || folder.back() == ':' ? "" : "\\", name);
}

std::string parent_path(std::string_view path) {
  const std::string_view root = path.substr(0, root_length(path));
  std::string_view rest = path.substr(root.size());
  rest = rest.substr(0, rest.find_last_not_of(kSeparators) + 1);
  rest = rest.substr(0, rest.find_last_of(kSeparators) + 1);
  rest = rest.substr(0, rest.find_last_not_of(kSeparators) + 1);
  return root.empty() && rest.empty() ? "." : std::string(root).append(rest);
}

Result<std::string> absolute_path(std::string_view path) {
  const std::wstring full = wide_path(path.empty() ? "." : path);
  if (full.empty()) return os_failure("find", path);
  return narrow(full);
}

Result<std::string> executable_path() { return narrow(module_path(nullptr)); }

Result<std::string> path_of_module_at(void* address) {
  HMODULE module = nullptr;
  if (!::GetModuleHandleExW(
          GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
          static_cast<LPCWSTR>(address), &module))
    return fail("no executable or library holds {}", address);
  return narrow(module_path(module));
}

Result<std::string> own_module_path() { return narrow(module_path(own_module())); }

Result<std::string> library_folder() { return executable_path().map(parent_path); }

Result<std::string> user_data_folder() {
  const std::string local = get_environment("LOCALAPPDATA").value_or("");
  if (local.empty())
    return fail("LOCALAPPDATA is not set; set it, or LONGHAUL_CACHE_DIR and LONGHAUL_RUNTIME_DIR");
  return join_path(local, "longhaul");
}

Result<std::string> user_cache_folder() {
  const std::string chosen = get_environment("LONGHAUL_CACHE_DIR").value_or("");
  if (!chosen.empty()) return absolute_path(chosen);
  return user_data_folder().map([](const std::string& folder) { return join_path(folder, "cache"); });
}

std::optional<std::string> sanitizer_runtime_path() { return std::nullopt; }

std::vector<std::string> runtime_folder_places(bool /*must_outlast_login*/) {
  if (const auto path = runtime_folder_path()) return {*path};
  return {};
}

Result<void> make_runtime_folder(const std::string& path) { return make_private_folder(path); }

std::vector<std::string> find_runtime_folders() {
  const auto path = runtime_folder_path();
  if (path && file_info(*path) && make_private_folder(*path)) return {*path};
  return {};
}

Result<TemporaryFolder> TemporaryFolder::create() {
  return create_in(narrow(read_string([](wchar_t* to, DWORD size) { return ::GetTempPathW(size, to); })),
                   "longhaul-");
}

Result<TemporaryFolder> TemporaryFolder::create_in(const std::string& parent, const std::string& prefix) {
  while (true) {
    std::string path = join_path(parent, prefix + random_name());
    if (make_folder(path, /*owner_only=*/true)) return TemporaryFolder(std::move(path));
    if (::GetLastError() != ERROR_ALREADY_EXISTS) return os_failure("create a temporary folder in", parent);
  }
}

TemporaryFolder::~TemporaryFolder() {
  if (!path_.empty()) remove_folder(path_);
}

std::string TemporaryFolder::path_of(std::string_view name) const { return join_path(path_, name); }

void remove_folder(const std::string& path) {
  if (!is_symbolic_link(path)) {
    for (const std::string& name : list_folder(path).value_or(std::vector<std::string>()))
      remove_folder(join_path(path, name));
  }
  (void)remove_durably(path);
}

}  // namespace longhaul::platform
