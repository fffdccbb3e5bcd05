// A Footprint says what a kernel may touch besides the memory that it is given, whether or not it can be
// sliced.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ptx/ir.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

struct Footprint {
  std::vector<Parameter> parameters;
  // This marks the bytes of the parameter buffer that the kernel may read. Padding is not marked, unless the
  // kernel takes the address of its parameter.
  std::vector<bool> read_bytes;

  bool prints = false;
  bool uses_heap = false;
  bool uses_literals = false;
  // It uses its module's variables, function pointers or child kernels.
  bool uses_module_state = false;
  bool uses_windows = false;  // It makes generic pointers to local or shared memory.
  // This names a function that it calls and whose PTX is missing, if there is one.
  std::string external_call;
};

// `kernel` must name a kernel that `module` defines.
Footprint footprint_of(const ptx::Module& module, std::string_view kernel);

}  // namespace longhaul::rewrite
