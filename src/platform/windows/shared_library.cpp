#include "platform/shared_library.h"

#include "platform/environment.h"
#include "platform/windows/win32.h"

namespace longhaul::platform {

// A bare name is sought beside the program, in System32 and on PATH, but not in the working folder.
Result<SharedLibrary> SharedLibrary::load(const std::string& name) {
  if (name.empty()) return fail("cannot load a library with an empty name");
  std::wstring path = widen(name);
  if (file_name(path) == path) {
    if (const HMODULE module = ::LoadLibraryExW(path.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS))
      return SharedLibrary(module);
    const DWORD cause = ::GetLastError();
    const std::wstring folders = widen(get_environment("PATH").value_or("")) + L';';
    path = read_string([&](wchar_t* to, DWORD size) {
      return ::SearchPathW(folders.c_str(), path.c_str(), nullptr, size, to, nullptr);
    });
    if (path.empty()) return os_failure("load", name, cause);
  }
  const HMODULE module =
      ::LoadLibraryExW(wide_path(narrow(path)).c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
  if (!module) return os_failure("load", name);
  return SharedLibrary(module);
}

std::optional<SharedLibrary> SharedLibrary::find_loaded(const std::string& name) {
  HMODULE module = nullptr;
  if (!::GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN, widen(name).c_str(), &module)) return std::nullopt;
  return SharedLibrary(module);
}

void* SharedLibrary::symbol(const char* name) const {
  return reinterpret_cast<void*>(::GetProcAddress(static_cast<HMODULE>(handle_), name));
}

}  // namespace longhaul::platform
