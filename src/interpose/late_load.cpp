// Implements longhaul_attach of runtime/interface.h.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <span>

#include "driver/cuda_api.h"
#include "interpose/client.h"
#include "interpose/held_addresses.h"
#include "interpose/loader.h"

namespace longhaul::interpose {
namespace {

// Opening the file runs its constructors, if the program is still starting.
bool has_started(const char* driver_path) {
  void* driver = dlopen(driver_path, RTLD_LAZY | RTLD_NOLOAD);
  if (!driver) return false;
  const auto get_count =
      reinterpret_cast<decltype(&cuDeviceGetCount)>(system_dlsym()(driver, "cuDeviceGetCount"));
  int count = 0;
  const bool started = get_count && get_count(&count) == CUDA_SUCCESS;
  dlclose(driver);
  return started;
}

// Each file of the driver is asked, outside the lock of the loader's list.
bool cuda_has_started() {
  std::array<const char*, 16> paths{};
  std::size_t found = 0;
  visit_objects([&](const ElfObject& object) {
    if (is_driver(object) && found < paths.size()) paths[found++] = object.path();
  });
  return std::ranges::any_of(std::span(paths).first(found), has_started);
}

void enter_global_scope() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&enter_global_scope), &self);
  if (!dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL)) give_up("cannot hook CUDA", dlerror());
}

// A program that links the library has the hooks, but they slice only its jobs. Returns whether that was so.
bool slice_all_launches() {
  void* library = dlopen(LONGHAUL_RUNTIME_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
  void* entry = library ? system_dlsym()(library, LONGHAUL_SLICE_ALL_ENTRY) : nullptr;
  if (!entry) dlerror();
  return entry && reinterpret_cast<decltype(&longhaul_slice_all_launches)>(entry)() != 0;
}

}  // namespace
}  // namespace longhaul::interpose

[[gnu::visibility("default")]] int longhaul_attach() {
  using namespace longhaul::interpose;
  if (is_following_loader()) return slice_all_launches() ? LONGHAUL_ATTACHED : LONGHAUL_ALREADY_ATTACHED;
  // `longhaul run` may have preloaded another copy of the interposer.
  const auto first = reinterpret_cast<decltype(&longhaul_attach)>(global_symbol(LONGHAUL_ATTACH_ENTRY));
  if (first && first != &longhaul_attach) return first();
  // The answer is final, since the runtime may now be loaded and keep the driver's addresses.
  static const bool is_in_time = !cuda_has_started() && find_held_addresses();
  if (!is_in_time) return LONGHAUL_TOO_LATE;
  enter_global_scope();
  follow_loader();
  replace_held_addresses();
  return LONGHAUL_ATTACHED;
}
