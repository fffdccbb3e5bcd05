#pragma once

#include <cstdint>

namespace longhaul::platform {

// Returns the system's number for the calling thread, which Python calls its native id.
std::uint64_t own_thread_id();

}  // namespace longhaul::platform
