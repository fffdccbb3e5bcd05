// Gives a module's variables places in the heap, and its function pointers fixed values, since the driver's
// differ from run to run. The program and the module's companions then see only these.
#pragma once

#include <cstdint>
#include <functional>

#include "checkpoint/heap.h"
#include "runtime/modules/module.h"

namespace longhaul::checkpoint {

struct Relocation {
  runtime::Relocated relocated;  // With no values if there is nothing to move.
  CUdeviceptr allocation = 0;
};

// Sets the variables as their initialisers say. `allocate` gives zero if it cannot. The error says what it is
// about the module that cannot be covered. Whoever loaded a module unseen may find its variables unseen too.
Result<Relocation> relocate(const driver::Driver& api, runtime::ModulePtx& ptx, bool was_unseen,
                            const std::function<CUdeviceptr(std::uint64_t bytes)>& allocate);

}  // namespace longhaul::checkpoint
