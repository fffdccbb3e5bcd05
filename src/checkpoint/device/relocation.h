// Moves a module's variables into the heap, and gives its function pointers fixed values, because the
// driver's addresses differ from run to run. The program and the module's companions then see only the new
// values.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "checkpoint/device/heap.h"
#include "runtime/modules/module.h"

namespace longhaul::checkpoint {

struct Relocation {
  runtime::Relocated relocated;  // This has no values if there was nothing to move.
  CUdeviceptr allocation = 0;
  std::string digest;  // This covers the names, places and initial values. It is empty if there are none.
};

// Allocates the variables and gives them their initial values. `allocate` returns zero if it fails. An error
// names the part of the module that is not covered. `was_unseen` means that the module was loaded past
// longhaul's hooks. Its variables may be looked up past them too, so only its literals can be moved.
Result<Relocation> relocate(const driver::Driver& api, runtime::ModulePtx& ptx, bool was_unseen,
                            const std::function<CUdeviceptr(std::uint64_t bytes)>& allocate);

}  // namespace longhaul::checkpoint
