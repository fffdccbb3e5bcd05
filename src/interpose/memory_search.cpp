#include "interpose/memory_search.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace longhaul::interpose {
namespace {

using Pipe = std::array<int, 2>;
using Note = void (*)(void** place, void* value);

constexpr std::size_t kPieceBytes = 1 << 16;
constexpr std::size_t kSmallestPage = 1 << 12;
// A mapping above the first size is read only where it is resident. One above the second is a sanitizer's
// shadow.
constexpr std::size_t kLargeMapping = std::size_t{1} << 27;
constexpr std::size_t kHugeMapping = std::size_t{1} << 39;

std::array<void*, kPieceBytes / sizeof(void*)> piece;

bool has_resident_page(void** start, std::size_t bytes) {
  std::array<unsigned char, kPieceBytes / kSmallestPage> pages{};
  return mincore(static_cast<void*>(start), bytes, pages.data()) == 0 &&
         std::ranges::any_of(pages, [](unsigned char page) { return (page & 1) != 0; });
}

// Copies the first bytes into `piece`, and returns how many. Through a pipe, memory that has gone gives an
// error and no signal. A sanitizer would object to write() of memory that the program has freed.
std::size_t copy_piece(const Pipe& pipe, void** start, std::size_t bytes) {
  if (syscall(SYS_write, pipe[1], start, bytes) <= 0) return 0;
  return static_cast<std::size_t>(
      std::max<ssize_t>(read(pipe[0], static_cast<void*>(piece.data()), bytes), 0));
}

void search_mapping(const Pipe& pipe, AddressRange mapping, AddressRange wanted, Note note) {
  const std::size_t size = mapping.end - mapping.start;
  for (std::uintptr_t start = mapping.start; size <= kHugeMapping && start < mapping.end;) {
    auto** const words = reinterpret_cast<void**>(start);  // NOLINT(performance-no-int-to-ptr)
    const std::size_t bytes = std::min(kPieceBytes, mapping.end - start);
    const bool is_skipped = size > kLargeMapping && !has_resident_page(words, bytes);
    const std::size_t copied = is_skipped ? 0 : copy_piece(pipe, words, bytes);
    for (std::size_t i = 0; i < copied / sizeof(void*); ++i) {
      if (wanted.holds(piece[i])) note(words + i, piece[i]);
    }
    start += copied > 0 ? copied : bytes;
  }
}

bool search_mappings(const Pipe& pipe, AddressRange wanted, Note note) {
  FILE* maps = std::fopen("/proc/self/maps", "re");
  if (!maps) return false;
  char* line = nullptr;
  for (std::size_t room = 0; getline(&line, &room, maps) > 0;) {
    char* rest = nullptr;
    const std::uintptr_t start = std::strtoull(line, &rest, 16);
    const std::uintptr_t end = std::strtoull(rest + 1, &rest, 16);
    if (std::strncmp(rest, " rw", 3) == 0 && rest[4] == 'p') search_mapping(pipe, {start, end}, wanted, note);
  }
  std::free(line);
  std::fclose(maps);
  return true;
}

}  // namespace

bool search_memory(AddressRange wanted, Note note) {
  Pipe pipe{};
  if (pipe2(pipe.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
  const bool searched = search_mappings(pipe, wanted, note);
  for (const int end : pipe) close(end);
  return searched;
}

}  // namespace longhaul::interpose
