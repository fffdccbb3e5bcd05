// Follows the loader. The dynamic symbols of CUDA's libraries are hooked as they arrive, which covers every
// way of looking a call up, from any scope. What was bound before that is bound again.
//
// The loader announces nothing, but each library does: before its constructors, its _init calls
// __gmon_start__ if the global scope has one. By then everything that dlopen brings is mapped and bound.
#pragma once

#include "interpose/elf_object.h"

namespace longhaul::interpose {

bool is_driver(const ElfObject& object);

// The runtime needs the driver's own calls. So do the driver's parts and profilers, which run inside those
// calls and hold locks that the next slice needs.
bool gets_unhooked_driver(const ElfObject& object);

// Does nothing unless `object` is a library of CUDA that is not hooked yet, or one that gets the unhooked
// driver. Hold the lock of the loader's list.
void hook_if_cuda(const ElfObject& object);

// This is true from the start if the interposer is preloaded, or linked before libc.
bool is_following_loader();

// Hooks what is loaded, and all that is loaded later. The interposer must be in the global scope.
void follow_loader();

}  // namespace longhaul::interpose
