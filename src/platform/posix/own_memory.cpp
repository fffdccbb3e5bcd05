#include "platform/own_memory.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace longhaul::platform {

// A write from a bad address fails instead of faulting. Containers may forbid process_vm_readv, but not a
// pipe.
std::optional<std::string> read_own_memory(std::uint64_t address, std::size_t bytes) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return std::nullopt;
  std::string copy(bytes, '\0');
  std::size_t done = 0;
  while (done < bytes) {
    // A sanitizer's write() would report the bytes between variables.
    const auto count = syscall(SYS_write, ends[1], address + done, bytes - done);
    if (count <= 0 || read(ends[0], copy.data() + done, static_cast<std::size_t>(count)) != count) break;
    done += static_cast<std::size_t>(count);
  }
  for (const int end : ends) close(end);
  if (done < bytes) return std::nullopt;
  return copy;
}

}  // namespace longhaul::platform
