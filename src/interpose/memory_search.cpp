#include "interpose/memory_search.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace longhaul::interpose {
namespace {

using Note = void (*)(void** place, void* value);

constexpr std::size_t kPieceBytes = 1 << 16;
constexpr std::size_t kSmallestPage = 1 << 12;
// A mapping above the first size is read only where it is resident. One above the second is a sanitizer's
// shadow.
constexpr std::size_t kLargeMapping = std::size_t{1} << 27;
constexpr std::size_t kHugeMapping = std::size_t{1} << 39;

std::array<void*, kPieceBytes / sizeof(void*)> piece;

bool has_resident_page(const iovec& part) {
  std::array<unsigned char, kPieceBytes / kSmallestPage> pages{};
  return mincore(part.iov_base, part.iov_len, pages.data()) == 0 &&
         std::ranges::any_of(pages, [](unsigned char page) { return (page & 1) != 0; });
}

bool search_mapping(AddressRange mapping, AddressRange wanted, Note note) {
  const std::size_t size = mapping.end - mapping.start;
  if (size > kHugeMapping) return true;
  for (std::uintptr_t start = mapping.start; start < mapping.end; start += kPieceBytes) {
    auto** const words = reinterpret_cast<void**>(start);  // NOLINT(performance-no-int-to-ptr)
    const iovec from = {static_cast<void*>(words), std::min(kPieceBytes, mapping.end - start)};
    if (size > kLargeMapping && !has_resident_page(from)) continue;
    const iovec to = {static_cast<void*>(piece.data()), from.iov_len};
    const ssize_t bytes = process_vm_readv(getpid(), &to, 1, &from, 1, 0);
    if (bytes < 0 && errno != EFAULT) return false;
    for (std::size_t i = 0; bytes > 0 && i < static_cast<std::size_t>(bytes) / sizeof(void*); ++i) {
      if (wanted.holds(piece[i])) note(words + i, piece[i]);
    }
  }
  return true;
}

}  // namespace

bool search_memory(AddressRange wanted, Note note) {
  FILE* maps = std::fopen("/proc/self/maps", "re");
  if (!maps) return false;
  bool allowed = true;
  char* line = nullptr;
  for (std::size_t room = 0; allowed && getline(&line, &room, maps) > 0;) {
    char* rest = nullptr;
    const std::uintptr_t start = std::strtoull(line, &rest, 16);
    const std::uintptr_t end = std::strtoull(rest + 1, &rest, 16);
    if (std::strncmp(rest, " rw", 3) == 0 && rest[4] == 'p')
      allowed = search_mapping({start, end}, wanted, note);
  }
  std::free(line);
  std::fclose(maps);
  return allowed;
}

}  // namespace longhaul::interpose
