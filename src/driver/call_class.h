// How each driver call relates to a kernel that is between two slices, where the driver believes it finished.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace longhaul::driver {

enum class CallClass : std::uint8_t {
  Independent,  // Neither waits for a kernel nor is ordered after one.
  Allocating,   // Is independent too, but is made again if it fails for lack of memory that longhaul holds.
  // Adds work to its stream argument, or to the default stream if it has none. It waits for its turn, unless
  // it has a hook that can hold it back.
  StreamOrdered,
  Synchronising,  // Natively it may wait for any kernel, so it waits for all jobs.
  // Natively it need not wait, but it can neither overtake a job nor be held without changing the result. It
  // waits for all jobs, and longhaul says so if that takes long.
  Stalling,
  Custom,  // Has a hook of its own.
};

struct ClassifiedCalls {
  CallClass call_class;
  std::span<const std::string_view> names;
  int cuda_version = 13000;  // The headers of this toolkit declare them all.
};

// Each call of the toolkit's headers is in exactly one list, under its whole name. A test checks that.
std::span<const ClassifiedCalls> classified_calls();

// `name` is EntryPoint::name. A call that is not listed is synchronising, which never gives a wrong
// result.
CallClass classify(std::string_view name);

// Returns whether `symbol` is an independent call of the headers for OpenGL, EGL, VDPAU or the profiler, or
// of a newer toolkit. Those calls have no EntryPoint. `symbol` may also be the name that cuGetProcAddress
// takes.
bool is_independent_extension(std::string_view symbol);

}  // namespace longhaul::driver
