// Searches all the private memory of this process, while other threads may map and unmap it.
#pragma once

#include "interpose/elf_object.h"

namespace longhaul::interpose {

// Calls `note` for each aligned word whose value lies in `wanted`. Returns false if the system forbids the
// search.
bool search_memory(AddressRange wanted, void (*note)(void** place, void* value));

}  // namespace longhaul::interpose
