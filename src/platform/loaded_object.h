// The program's executable and shared libraries, as they are in memory. Their files may have been replaced.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace longhaul::platform {

struct LoadedObject {
  std::vector<std::string_view> memory;    // All that can be read.
  std::vector<std::string_view> pointers;  // The parts of it that can hold an initialised pointer.
  std::string file_name;                   // It has no folder. On Linux it is empty for the executable.
};

// Returns the `file_name` of the object that holds `address`, or nothing for other memory, such as the heap.
std::optional<std::string> file_name_at(const void* address);

// Returns the return addresses of this thread's innermost 64 calls, the innermost first.
std::vector<const void*> return_addresses();

// The one that holds `address`. From now on it stays loaded until the process ends.
Result<LoadedObject> pin_object_at(const void* address);

// Each stays loaded while it is visited. `visit` must not load a library, and so must not call the driver.
void visit_loaded_objects(const std::function<void(const LoadedObject&)>& visit);

// The multiples of 8 in `memory` at which `value` stands. It may read between variables, and while other
// threads write.
std::vector<const char*> find_aligned(std::string_view memory, std::uint64_t value);

// Whether `text`, which is not empty, stands anywhere in `memory`. It may read as find_aligned() does.
bool holds_text(std::string_view memory, std::string_view text);

}  // namespace longhaul::platform
