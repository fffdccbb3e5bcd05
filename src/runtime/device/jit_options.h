// The choices that shaped the original's machine code, which its companion must be compiled with too.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "image/entry.h"
#include "runtime/device/owned.h"

namespace longhaul::runtime {

struct JitOptions {
  std::uint32_t max_registers = 0;  // 0 for no cap.
  std::optional<std::uint32_t> optimization_level;
  std::optional<std::uint32_t> cache_mode;  // A CUjit_cacheMode.
  bool fuse_multiply_add = true;
  bool complete = true;  // False if the program gave others that may change the code.

  // From the program's call. It keeps nothing that points into the program's memory.
  static JitOptions from_call(unsigned count, const CUjit_option* names, void* const* values);
  static JitOptions from_assembler(const image::AssemblerOptions& options);

  // These, with `other` filling in what they leave open.
  JitOptions combined_with(const JitOptions& other) const;
  // As ptxas would be given them.
  std::string assembler_text() const;

  bool operator==(const JitOptions&) const = default;
};

// Loads PTX text, or any other image, into the current context. The error carries the compiler's log.
Result<OwnedModule> jit_compile(const driver::Driver& api, const void* image, const JitOptions& options);

// The cubin that the driver makes of `ptx` for the current context.
Result<std::string> jit_assemble(const driver::Driver& api, const std::string& ptx,
                                 const JitOptions& options);

}  // namespace longhaul::runtime
