// Under `--allow other-ptx`, a kernel is rewritten from PTX that its machine code was not compiled from. The
// two builds saw another __CUDA_ARCH__, and the host's code was written for the one that the driver loaded.
// These functions refuse the PTX where the builds can be seen to differ. They cannot compare what the kernels
// compute.
#pragma once

#include <string>

#include "machine_code/cubin_file.h"
#include "ptx/ir.h"
#include "slicing/refusal.h"

namespace longhaul::runtime {

// Compares the size and the initial value of each variable that both builds have.
slicing::OrRefusal<void> compare_variables(const machine_code::CubinFile& cubin, const ptx::Module& module);

// Compares the kernel's parameters, launch bounds and static shared memory. It also refuses a kernel that the
// PTX lacks or has only as a stub, and one that uses a variable which the machine code lacks.
slicing::OrRefusal<void> compare_kernel(const machine_code::CubinFile& cubin, const ptx::Module& module,
                                        const std::string& kernel);

}  // namespace longhaul::runtime
