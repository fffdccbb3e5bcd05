// Joins separately compiled (-rdc) modules into one, as nvlink joins their machine code.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/result.h"
#include "ptx/ir.h"

namespace longhaul::ptx {

// A file-local name that another module also used. Every such copy is renamed, the first too, because asking
// the driver for the original name could find any of them.
struct Renaming {
  std::string name;
  std::string original;
  std::size_t module = 0;  // Its index among the inputs.
};

struct LinkedModule {
  Module module;
  std::vector<Renaming> renamings;
};

// A strong definition beats a weak one, and the first weak one beats later ones. What no module defines stays
// extern.
Result<LinkedModule> link(std::vector<Module> modules);

}  // namespace longhaul::ptx
