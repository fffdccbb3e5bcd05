// Every entry point of the CUDA driver that the toolkit knows. The generated driver/entry_point_list.h has
// the same list as an X macro, with signatures.
#pragma once

#include <span>
#include <string_view>

namespace longhaul::driver {

struct EntryPoint {
  std::string_view symbol;  // As the driver exports it: "cuMemcpyDtoH_v2_ptds". Null-terminated.
  std::string_view name;    // As cuGetProcAddress takes it: "cuMemcpyDtoH". Null-terminated.
  int version;              // The CUDA version that brought this signature, such as 3020.
  bool per_thread;          // The null stream means the calling thread's stream, not the legacy one.
};

// In the order of LONGHAUL_ENTRY_POINTS.
std::span<const EntryPoint> entry_points();

// Null if there is none.
const EntryPoint* find_entry_point(std::string_view symbol);

// What cuGetProcAddress answers with: the newest version not above `version`, and its per-thread variant if
// that is asked for and exists. Null if there is none.
const EntryPoint* select_entry_point(std::string_view name, int version, bool per_thread);

}  // namespace longhaul::driver
