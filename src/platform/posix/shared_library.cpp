#include "platform/shared_library.h"

#include <dlfcn.h>

#include "base/text.h"

namespace longhaul::platform {

Result<SharedLibrary> SharedLibrary::load(const std::string& name) {
  // To dlopen, an empty name means the running program.
  if (name.empty()) return fail("cannot load a library with an empty name");
  void* handle = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle != nullptr) return SharedLibrary(handle);
  const char* error = ::dlerror();
  std::string_view cause = error != nullptr ? error : "unknown error";
  if (cause.starts_with(name + ": ")) cause.remove_prefix(name.size() + 2);
  return fail("cannot load {}: {}", quote(name), printable(cause));
}

std::optional<SharedLibrary> SharedLibrary::find_loaded(const std::string& name) {
  if (void* handle = ::dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) return SharedLibrary(handle);
  ::dlerror();
  return std::nullopt;
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = ::dlsym(handle_, name);
  // Clears the error, which the program would take for its own.
  if (address == nullptr) ::dlerror();
  return address;
}

}  // namespace longhaul::platform
