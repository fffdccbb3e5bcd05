// A function that the driver, NVRTC, nvJitLink or Warp exports. Once its library is hooked, the library's
// table of exports names a stub in its place. At its first call the stub asks the runtime where to go: that
// loads libraries, which is not allowed while the table is changed.
#pragma once

#include <atomic>
#include <cstdint>

namespace longhaul::interpose {

enum class Library : std::uint8_t { Driver, Compiler };

struct HookedCall {
  // The stub jumps through this, so it comes first. Until the first call it is the resolver.
  std::atomic<void*> target;
  void* real;
  void* stub;
  const char* name;
  Library library;
};

// This calls nothing in libc, whose functions a sanitizer replaces before it can run them.
constexpr bool starts_with(const char* text, const char* start) {
  for (; *start != '\0'; ++text, ++start) {
    if (*text != *start) return false;
  }
  return true;
}

bool is_hooked(Library library, const char* name);

// Sets the call's target, and returns it. A driver call goes to the driver that the runtime uses, even if the
// program was bound to another file.
void* resolve(HookedCall& call);

}  // namespace longhaul::interpose
