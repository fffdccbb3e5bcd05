#include "platform/loaded_object.h"

#include <array>
#include <memory>
#include <span>

#include "platform/windows/imports.h"
#include "platform/windows/win32.h"

namespace longhaul::platform {
namespace {

std::string file_name_of(HMODULE module) { return narrow(file_name(module_path(module))); }

LoadedObject object_of(HMODULE module) {
  const auto* base = reinterpret_cast<const char*>(module);
  const auto* headers = reinterpret_cast<const IMAGE_NT_HEADERS*>(
      base + reinterpret_cast<const IMAGE_DOS_HEADER*>(base)->e_lfanew);
  LoadedObject object = {.file_name = file_name_of(module)};
  for (const auto& section : std::span(IMAGE_FIRST_SECTION(headers), headers->FileHeader.NumberOfSections)) {
    const DWORD flags = section.Characteristics;
    if ((flags & IMAGE_SCN_MEM_READ) == 0 || (flags & IMAGE_SCN_MEM_DISCARDABLE) != 0) continue;
    object.memory.emplace_back(base + section.VirtualAddress, section.Misc.VirtualSize);
    if ((flags & IMAGE_SCN_CNT_INITIALIZED_DATA) != 0) object.pointers.push_back(object.memory.back());
  }
  return object;
}

}  // namespace

std::optional<std::string> file_name_at(const void* address) {
  HMODULE module = nullptr;
  if (!GetModuleHandleExW(
          GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
          static_cast<LPCWSTR>(address), &module))
    return std::nullopt;
  return file_name_of(module);
}

std::vector<const void*> return_addresses() {
  std::array<void*, 64> addresses{};
  const WORD count =
      RtlCaptureStackBackTrace(0, static_cast<DWORD>(addresses.size()), addresses.data(), nullptr);
  return {addresses.begin(), addresses.begin() + count};
}

Result<LoadedObject> pin_object_at(const void* address) {
  HMODULE module = nullptr;
  if (!GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                          static_cast<LPCWSTR>(address), &module)) {
    return fail("no executable or library holds {}", address);
  }
  return object_of(module);
}

void visit_loaded_objects(const std::function<void(const LoadedObject&)>& visit) {
  for (HMODULE module : loaded_modules()) {
    if (!GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, reinterpret_cast<LPCWSTR>(module),
                            &module))
      continue;
    const std::unique_ptr<std::remove_pointer_t<HMODULE>, decltype(&FreeLibrary)> held(module, &FreeLibrary);
    visit(object_of(module));
  }
}

}  // namespace longhaul::platform
