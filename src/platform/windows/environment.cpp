#include "platform/environment.h"

#include "platform/windows/win32.h"

namespace longhaul::platform {

// The process's own variables, and not the C library's copy of them: each DLL may have another.
std::optional<std::string> get_environment(const std::string& name) {
  const std::wstring key = widen(name);
  if (::GetEnvironmentVariableW(key.c_str(), nullptr, 0) == 0) return std::nullopt;
  return narrow(
      read_string([&](wchar_t* to, DWORD size) { return ::GetEnvironmentVariableW(key.c_str(), to, size); }));
}

}  // namespace longhaul::platform
