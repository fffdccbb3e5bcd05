#include "platform/restart.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <mutex>
#include <span>
#include <utility>

namespace longhaul::platform {
namespace {

// Points one library's references to the symbol elsewhere. False if it has none.
bool rebind_import(const char* library, std::string_view symbol, void* target) {
  link_map* map = nullptr;
  void* handle = ::dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (!handle || ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return false;
  std::array<ElfW(Addr), DT_NUM> tags{};
  for (const ElfW(Dyn)* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag > 0 && entry->d_tag < DT_NUM) tags[entry->d_tag] = entry->d_un.d_val;
  }
  // Some loaders add the base to these, and some do not.
  const auto at = [&](int tag) { return tags[tag] + (tags[tag] < map->l_addr ? map->l_addr : 0); };
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(at(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(at(DT_STRTAB));
  const auto page = static_cast<ElfW(Addr)>(::sysconf(_SC_PAGESIZE));

  bool found = false;
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
    const std::span entries(reinterpret_cast<const ElfW(Rela)*>(at(table)), tags[size] / sizeof(ElfW(Rela)));
    for (const ElfW(Rela) & entry : entries) {
      const auto index = ELF64_R_SYM(entry.r_info);
      if (index == 0 || names + symbols[index].st_name != symbol) continue;
      const ElfW(Addr) slot = map->l_addr + entry.r_offset;
      if (::mprotect(reinterpret_cast<void*>(slot - (slot % page)), page, PROT_READ | PROT_WRITE) != 0)
        return false;
      *reinterpret_cast<void**>(slot) = target;
      found = true;
    }
  }
  return found;
}

std::atomic<std::uint64_t> place_of_reservation;

void* map_in_place(void* address, std::size_t bytes, int access, int flags, int file, off_t offset) {
  if (!address && access == PROT_NONE && bytes >= std::uint64_t{4} << 30)
    address = reinterpret_cast<void*>(place_of_reservation.exchange(0));
  return ::mmap(address, bytes, access, flags, file, offset);
}

// Never destroyed: the library may print while the process ends.
struct Diversion {
  static Diversion& instance() {
    static auto* const diversion = new Diversion;
    return *diversion;
  }

  std::mutex mutex;
  std::string text;
  FILE* stream = nullptr;  // What the library takes for `stdout`.
};

ssize_t keep_output(void* /*cookie*/, const char* bytes, std::size_t count) noexcept {
  Diversion& diversion = Diversion::instance();
  const std::lock_guard lock(diversion.mutex);
  diversion.text.append(bytes, count);
  return static_cast<ssize_t>(count);
}

// NOLINTNEXTLINE(cert-dcl50-cpp)
int print_diverted(const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  const int count = std::vfprintf(Diversion::instance().stream, format, arguments);
  va_end(arguments);
  return count;
}

int put_diverted(const char* line) { return std::fprintf(Diversion::instance().stream, "%s\n", line); }

}  // namespace

Result<void> check_restart_support() { return {}; }

void place_large_reservation(const char* library, std::uint64_t address) {
  place_of_reservation = address;
  for (const char* name : {"mmap", "mmap64"})
    rebind_import(library, name, reinterpret_cast<void*>(map_in_place));
}

bool divert_output_of(const char* library) {
  FILE*& stream = Diversion::instance().stream;
  stream = ::fopencookie(nullptr, "w", {.write = keep_output});
  if (!stream || std::setvbuf(stream, nullptr, _IONBF, 0) != 0) return false;
  rebind_import(library, "printf", reinterpret_cast<void*>(print_diverted));
  rebind_import(library, "puts", reinterpret_cast<void*>(put_diverted));
  return rebind_import(library, "stdout", static_cast<void*>(&stream));
}

std::string take_diverted_output() {
  Diversion& diversion = Diversion::instance();
  const std::lock_guard lock(diversion.mutex);
  return std::exchange(diversion.text, {});
}

void stop_diverting_output() { Diversion::instance().stream = stdout; }

int parent_process_id() { return ::getppid(); }

bool has_loaded_library(std::string_view name_start) {
  const auto matches = [](dl_phdr_info* library, std::size_t /*size*/, void* wanted) {
    const std::string_view path = library->dlpi_name;
    return path.substr(path.rfind('/') + 1).starts_with(*static_cast<std::string_view*>(wanted)) ? 1 : 0;
  };
  return ::dl_iterate_phdr(matches, &name_start) != 0;
}

}  // namespace longhaul::platform
