#include "interpose/loader.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <initializer_list>

#include "interpose/client.h"
#include "interpose/stubs.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] void __gmon_start__();

namespace longhaul::interpose {
namespace {

std::atomic<bool> following;
// The loader's count of the objects that it has ever added, when they were last looked at.
unsigned long long objects_seen;

bool is_named(const ElfObject& object, std::initializer_list<const char*> prefixes) {
  const char* name = object.name();
  return std::ranges::any_of(prefixes, [&](const char* prefix) { return starts_with(name, prefix); });
}

void rebind(const ElfObject& object, void** slot, void* address) {
  if (*slot == address) return;
  const Writable writable(object, std::as_bytes(std::span(slot, 1)));
  *slot = address;
}

void rebind_to_stubs(const ElfObject& library, std::span<const HookedCall> calls) {
  if (calls.empty()) return;
  visit_objects([&](const ElfObject& object) {
    if (object.path() == library.path() || gets_unhooked_driver(object)) return;
    object.visit_imports([&](const char* name, void** slot) {
      if (!library.holds(*slot)) return;
      const auto bound = std::ranges::find_if(calls, [&](const HookedCall& call) {
        return call.real == *slot && std::strcmp(call.name, name) == 0;
      });
      if (bound != calls.end()) rebind(object, slot, bound->stub);
    });
  });
}

// Only our dlsym sees behind the stubs, and under RTLD_DEEPBIND or a late load the system's comes first.
void rebind_dlsym(const ElfObject& object) {
  object.visit_imports([&](const char* name, void** slot) {
    if (std::strcmp(name, "dlsym") == 0) rebind(object, slot, reinterpret_cast<void*>(&dlsym));
  });
}

// New objects are at the end of the list. The outer call takes the list's lock and reads its count.
void hook_new_objects() {
  find_loaded([](const dl_phdr_info& first) {
    const unsigned long long added = first.dlpi_adds - objects_seen;
    if (added == 0) return true;
    objects_seen = first.dlpi_adds;
    unsigned long long left = 0;
    visit_objects([&](const ElfObject& /*object*/) { ++left; });
    visit_objects([&](const ElfObject& object) {
      if (left-- <= added) hook_if_cuda(object);
    });
    return true;
  });
}

// A library that dlopen loads comes after libc. Of two copies of the interposer, only the first acts.
bool was_loaded_with_program() {
  bool is_first = false;
  find_loaded([&](const dl_phdr_info& info) {
    const ElfObject object(info);
    is_first = object.holds(&following);
    return is_first || is_named(object, {"libc.so.", LONGHAUL_INTERPOSER_LIBRARY});
  });
  return is_first;
}

// A program that was built with -pg has a __gmon_start__ of its own, which it calls directly.
void take_announcements() {
  void* first = global_symbol("__gmon_start__");
  if (first == reinterpret_cast<void*>(&__gmon_start__)) return;
  visit_object_at(first, [](const ElfObject& object) {
    const Writable writable(object, std::as_bytes(object.symbols()));
    object.visit_exports([&](const char* name, Elf64_Sym& symbol) {
      if (std::strcmp(name, "__gmon_start__") == 0)
        object.redirect(symbol, reinterpret_cast<void*>(&__gmon_start__));
    });
  });
}

[[gnu::constructor]] void start() {
  if (is_following_loader()) follow_loader();
}

}  // namespace

bool is_driver(const ElfObject& object) { return is_named(object, {"libcuda.so"}); }

bool gets_unhooked_driver(const ElfObject& object) {
  return is_named(object, {LONGHAUL_RUNTIME_LIBRARY, "libcuda.so", "libcupti", "libnvperf_", "libnvidia-",
                           "libcudadebugger", "libsanitizer-"});
}

void hook_if_cuda(const ElfObject& object) {
  if (gets_unhooked_driver(object)) rebind_dlsym(object);
  if (is_driver(object)) rebind_to_stubs(object, hook_exports(object, Library::Driver));
  if (is_named(object, {"libnvrtc", "libnvJitLink", "warp.so"}))
    rebind_to_stubs(object, hook_exports(object, Library::Compiler));
}

bool is_following_loader() {
  if (!following && was_loaded_with_program()) following = true;
  return following;
}

void follow_loader() {
  following = true;
  take_announcements();
  hook_new_objects();
}

}  // namespace longhaul::interpose

// Other libraries call this before the interposer's constructor has run.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
void __gmon_start__() {
  if (longhaul::interpose::is_following_loader()) longhaul::interpose::hook_new_objects();
}

// AddressSanitizer's shared runtime ends a program in which a library comes before it, in case that library
// replaces malloc. The interposer replaces nothing that it intercepts.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}
