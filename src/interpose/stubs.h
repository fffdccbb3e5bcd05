// The stubs that hooked libraries export. They are part of this library, so no code is made at run time.
#pragma once

#include "interpose/elf_object.h"
#include "interpose/hooked_call.h"

namespace longhaul::interpose {

// Every later binding to `object`, and every dlsym or dlvsym of it, gets a stub for a CUDA call. Returns the
// calls, or none if they were hooked before. Hold the lock of the loader's list.
std::span<const HookedCall> hook_exports(const ElfObject& object, Library library);

// Returns null if `address` is not a stub.
HookedCall* call_of_stub(const void* address);

// Returns null if `address` is not a function that a stub stands for.
const HookedCall* call_of_function(const void* address);

}  // namespace longhaul::interpose
