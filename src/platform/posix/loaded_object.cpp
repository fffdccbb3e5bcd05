#include "platform/loaded_object.h"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <span>

namespace longhaul::platform {
namespace {

std::string file_name_of(const dl_phdr_info& found) {
  const std::string_view path = found.dlpi_name;
  return std::string(path.substr(path.rfind('/') + 1));
}

LoadedObject object_of(const dl_phdr_info& found) {
  LoadedObject object = {.file_name = file_name_of(found)};
  for (const auto& part : std::span(found.dlpi_phdr, found.dlpi_phnum)) {
    if (part.p_type != PT_LOAD || (part.p_flags & PF_R) == 0) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    object.memory.emplace_back(reinterpret_cast<const char*>(found.dlpi_addr + part.p_vaddr), part.p_filesz);
    // The loader writes each pointer, unless the object has a fixed address.
    if ((part.p_flags & PF_W) != 0 || found.dlpi_addr == 0) object.pointers.push_back(object.memory.back());
  }
  return object;
}

std::optional<dl_phdr_info> object_at(const void* address) {
  struct Search {
    std::uintptr_t address = 0;
    dl_phdr_info found{};
  } search = {reinterpret_cast<std::uintptr_t>(address)};
  const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
    auto& sought = *static_cast<Search*>(data);
    sought.found = {object->dlpi_addr, object->dlpi_name, object->dlpi_phdr, object->dlpi_phnum};
    return static_cast<int>(
        std::ranges::any_of(std::span(object->dlpi_phdr, object->dlpi_phnum), [&](auto& part) {
          return part.p_type == PT_LOAD && sought.address - object->dlpi_addr - part.p_vaddr < part.p_memsz;
        }));
  };
  return ::dl_iterate_phdr(visit, &search) != 0 ? std::optional(search.found) : std::nullopt;
}

}  // namespace

std::optional<std::string> file_name_at(const void* address) {
  const auto found = object_at(address);
  return found ? std::optional(file_name_of(*found)) : std::nullopt;
}

std::vector<const void*> return_addresses() {
  constexpr std::size_t kMost = 64;
  std::vector<const void*> addresses;
  addresses.reserve(kMost);
  ::_Unwind_Backtrace(
      [](_Unwind_Context* frame, void* data) {
        auto& list = *static_cast<std::vector<const void*>*>(data);
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        list.push_back(reinterpret_cast<const void*>(::_Unwind_GetIP(frame)));
        return list.size() < kMost ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &addresses);
  return addresses;
}

Result<LoadedObject> pin_object_at(const void* address) {
  const auto object = object_at(address);
  if (!object) return fail("no executable or library holds {}", address);
  const dl_phdr_info& found = *object;
  // The executable has no name.
  if (*found.dlpi_name != '\0' && !::dlopen(found.dlpi_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE)) {
    ::dlerror();
    return fail("cannot keep {} loaded", found.dlpi_name);
  }
  return object_of(found);
}

void visit_loaded_objects(const std::function<void(const LoadedObject&)>& visit) {
  const auto* visitor = &visit;
  ::dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
        (**static_cast<decltype(visitor)*>(data))(object_of(*object));
        return 0;
      },
      static_cast<void*>(&visitor));
}

}  // namespace longhaul::platform
