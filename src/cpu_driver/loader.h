// From what a program hands the driver to code that the interpreter can run.
#pragma once

#include <memory>

#include "driver/cuda_api.h"
#include "interpreter/module.h"
#include "ptx/ir.h"

namespace longhaul::cpu_driver {

// Only the logs matter here: the other options tune a compiler.
struct JitOptions {
  unsigned count = 0;
  const CUjit_option* options = nullptr;
  void** values = nullptr;
};

// Each says why on stderr, and in the error log, before it throws Failure.
std::shared_ptr<interpreter::LoadedModule> load_image(const void* image, const JitOptions& jit);
std::shared_ptr<interpreter::LoadedModule> load_file(const char* path, const JitOptions& jit);
std::shared_ptr<interpreter::LoadedModule> load_parsed(ptx::Module source, const JitOptions& jit);

}  // namespace longhaul::cpu_driver
