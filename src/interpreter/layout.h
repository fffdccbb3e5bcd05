// What a kernel reaches, and where its parameters, shared variables and stack frames lie.
#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "interpreter/module.h"
#include "ptx/ir.h"

namespace longhaul::interpreter {

struct Placement {
  const ptx::Variable* variable = nullptr;
  ptx::Space space = ptx::Space::Global;
  bool in_frame = false;
  std::uint64_t address = 0;  // Within `space`, or from the start of the function's frame.
};

struct FunctionLayout {
  const ptx::Function* function = nullptr;
  std::unordered_map<std::string_view, Placement> names;  // Every variable that it mentions or declares.
  std::uint64_t frame_bytes = 0;
  std::uint32_t frame_alignment = 16;
};

struct KernelLayout {
  KernelFacts facts;
  std::vector<FunctionLayout> functions;  // Callees before their callers, so the kernel is last.
  std::uint64_t stack_bytes = 0;          // Enough for one frame of each function.
};

KernelLayout lay_out_kernel(const LoadedModule& module, const ptx::Function& kernel);

}  // namespace longhaul::interpreter
