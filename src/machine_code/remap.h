// A *remapped* kernel can be launched on a part of its grid, and still sees the program's blockIdx and
// gridDim.
//
// Each read of gridDim is pointed at a copy in the slicing::GateParameters. Each read of blockIdx becomes a
// branch to a *trampoline* after the kernel's code, so that nothing else moves:
//
//   S2R R0, SR_CTAID.X          BRA trampoline
//                         =>    ...
//                               trampoline: S2R R0, SR_CTAID.X
//                                           IADD3 R0, R0, origin.x
//                                           BRA back
//
// The read itself stays, because ptxas lets earlier reads rely on its scoreboard.
#pragma once

#include <cstdint>

#include "machine_code/kernel_code.h"

namespace longhaul::machine_code {

// Changes the kernel's code and attributes. The GateParameters lie at `added` in constant bank 0. Only the
// axes whose bits are in `axes` get trampolines, so a box must start at 0 on the others. After a failure the
// kernel is half changed, and can only be discarded.
Result<void> remap(KernelCode& kernel, std::uint32_t added, unsigned axes);

}  // namespace longhaul::machine_code
