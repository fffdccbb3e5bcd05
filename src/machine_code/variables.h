// Makes a gated copy use the global variables of the module that it was taken from.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "slicing/manifest.h"
#include "slicing/refusal.h"

namespace longhaul::machine_code {

struct BoundCubin {
  std::string bytes;  // It has no global variables of its own.
  // Instructions reach __constant__ variables through their module's bank, so the copy has its own. They must
  // be given the original's values before each job.
  std::vector<slicing::MirroredConstant> constants;
};

// Returns the address of one of the original's variables.
using VariableFinder =
    std::function<slicing::OrRefusal<std::uint64_t>(const std::string& name, bool is_managed)>;

// Writes each variable's address wherever the driver would have, in the result of make_copy().
slicing::OrRefusal<BoundCubin> bind_variables(std::string_view cubin, const VariableFinder& find);

}  // namespace longhaul::machine_code
