// What a kernel may touch besides the memory that it is given, whether or not it can be sliced.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ptx/ir.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

struct Footprint {
  std::vector<Parameter> parameters;
  // For each byte of the parameter buffer, whether it may be read. Padding is not, unless the kernel takes
  // the address of its parameter.
  std::vector<bool> read_bytes;

  bool prints = false;
  bool uses_heap = false;
  bool uses_literals = false;
  bool uses_module_state = false;  // Its module's variables, function pointers or child kernels.
  bool uses_windows = false;       // It makes generic pointers to local or shared memory.
  std::string external_call;       // A function whose PTX is missing, if it calls any.
};

// `kernel` must name a kernel that `module` defines.
Footprint footprint_of(const ptx::Module& module, std::string_view kernel);

}  // namespace longhaul::rewrite
