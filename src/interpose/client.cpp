#include "interpose/client.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstring>

#include "driver/library_names.h"
#include "interpose/stubs.h"

namespace longhaul::interpose {
namespace {

std::atomic<Dlsym> found_dlsym;
std::atomic<void*> driver_handle;
std::atomic<const LonghaulRuntime*> loaded_runtime;

void* runtime_entry(const char* name) {
  void* entry = find_runtime_entry(name);
  if (!entry) give_up("reinstall longhaul, because its runtime cannot be loaded", dlerror());
  return entry;
}

const LonghaulRuntime* load_runtime() {
  void* entry = runtime_entry(LONGHAUL_RUNTIME_ENTRY);
  const LonghaulRuntime* table =
      reinterpret_cast<decltype(&longhaul_runtime)>(entry)(LONGHAUL_RUNTIME_VERSION);
  if (!table) give_up("reinstall longhaul, because its runtime cannot start", LONGHAUL_RUNTIME_LIBRARY);
  return table;
}

}  // namespace

void give_up(const char* what, const char* cause) {
  dprintf(STDERR_FILENO, "longhaul: %s: %s\n", what, cause ? cause : "unknown cause");
  _exit(127);
}

Dlsym system_dlsym() {
  if (const Dlsym known = found_dlsym.load()) return known;
  // Since glibc 2.34, then the first versions of x86-64 and AArch64.
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
    if (void* address = dlvsym(RTLD_NEXT, "dlsym", version))
      return found_dlsym = reinterpret_cast<Dlsym>(address);
  }
  give_up("cannot find the system's dlsym", dlerror());
}

void* global_symbol(const char* symbol) {
  void* address = system_dlsym()(dlopen(nullptr, RTLD_LAZY), symbol);
  if (!address) dlerror();
  return address;
}

void* driver_symbol(const char* symbol) {
  void* handle = driver_handle.load();
  if (!handle) {
    handle = dlopen(driver::kDriverLibrary, RTLD_LAZY);
    if (!handle) return nullptr;
    driver_handle = handle;
  }
  void* found = system_dlsym()(handle, symbol);
  const HookedCall* call = call_of_stub(found);
  return call ? call->real : found;
}

void* find_runtime_entry(const char* name) {
  Dl_info self{};
  dladdr(&loaded_runtime, &self);
  const char* slash = self.dli_fname ? std::strrchr(self.dli_fname, '/') : nullptr;
  const int folder_length = slash ? static_cast<int>(slash + 1 - self.dli_fname) : 0;
  std::array<char, PATH_MAX> path{};
  std::snprintf(path.data(), path.size(), "%.*s%s", folder_length, slash ? self.dli_fname : "",
                LONGHAUL_RUNTIME_LIBRARY);

  // A program that links longhaul may have brought another copy, and a process has one runtime.
  void* library = dlopen(LONGHAUL_RUNTIME_LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
  if (!library) library = dlopen(path.data(), RTLD_NOW | RTLD_LOCAL);
  return library ? system_dlsym()(library, name) : nullptr;
}

const LonghaulRuntime& runtime() {
  if (!loaded_runtime.load()) loaded_runtime = load_runtime();
  return *loaded_runtime.load();
}

void* compiler_hook_for(const char* symbol, void* real) {
  Dl_info library{};
  if (!dladdr(real, &library) || !library.dli_fname) return real;
  void* entry = runtime_entry(LONGHAUL_COMPILER_ENTRY);
  return reinterpret_cast<decltype(&longhaul_hook_compiler)>(entry)(symbol, library.dli_fname, real);
}

}  // namespace longhaul::interpose
