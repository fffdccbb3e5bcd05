// From Ampere on, the driver reserves some shared memory in each block. Cooperative groups keep the barriers
// of tiles larger than a warp there, so a suspension must save it too. When they do not use it, it has room
// for the state of counted barriers, even in a kernel that uses all other shared memory.
//
// The first pass below gives that memory a name, so that the passes that clear, save and restore shared
// variables treat it as one more. The second comes after them all, and turns the name back into the address:
//
//   as written:                       mov %a, %reserved_smem_offset_1;
//   after name_reserved_shared:       .shared .b8 __longhaul_reserved[288];  mov %a, __longhaul_reserved;
//   after resolve_reserved_shared:    mov %a, %reserved_smem_offset_1;
#pragma once

#include <string>

#include "rewrite/frame/sliced_kernel.h"

namespace longhaul::rewrite {

void name_reserved_shared(SlicedKernel& kernel);

// Returns the name for a small shared variable: the one that puts it in the reserved memory if that exists
// and is free, and `otherwise` if not.
std::string name_for_spare_shared(const SlicedKernel& kernel, std::string otherwise);

void resolve_reserved_shared(SlicedKernel& kernel);

}  // namespace longhaul::rewrite
