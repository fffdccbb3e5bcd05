#pragma once

#include <cstdint>

#include "cpu_driver/work.h"

namespace longhaul::cpu_driver {

// Where a pointer leads, as far as the timing of a copy depends on it. Managed memory counts as pinned.
enum class Residence : std::uint8_t { Pageable, Pinned, Device };
Residence residence_of(Address address);
// Managed memory does not count as the host's.
bool is_host_memory(Address address);

// Return the bytes that each GPU has in all, and those that one GPU has free.
std::uint64_t gpu_capacity();
std::uint64_t free_bytes(CUdevice device);

void free_allocations_of(std::uint64_t context_id);

}  // namespace longhaul::cpu_driver
