#include "platform/own_memory.h"

#include "platform/windows/win32.h"

namespace longhaul::platform {

std::optional<std::string> read_own_memory(std::uint64_t address, std::size_t bytes) {
  std::string copy(bytes, '\0');
  if (!ReadProcessMemory(GetCurrentProcess(), reinterpret_cast<const void*>(address), copy.data(), bytes,
                         nullptr))
    return std::nullopt;
  return copy;
}

}  // namespace longhaul::platform
