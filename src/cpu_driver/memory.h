#pragma once

#include <cstdint>

#include "cpu_driver/work.h"

namespace longhaul::cpu_driver {

// Where a pointer leads, as far as the timing of a copy depends on it. Managed memory counts as pinned.
enum class Residence : std::uint8_t { Pageable, Pinned, Device };
Residence residence_of(Address address);

void free_allocations_of(std::uint64_t context_id);

}  // namespace longhaul::cpu_driver
