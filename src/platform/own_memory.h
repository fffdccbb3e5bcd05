// Reads this process's memory at an address that may be no pointer at all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace longhaul::platform {

// Returns nothing unless all the bytes can be read.
std::optional<std::string> read_own_memory(std::uint64_t address, std::size_t bytes);

}  // namespace longhaul::platform
