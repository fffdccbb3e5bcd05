// The compiler options with which the original's machine code was made, and the calls that compile PTX with
// them. A companion must be compiled with the same options as its original.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "image/entry.h"
#include "runtime/device/owned.h"

namespace longhaul::runtime {

struct JitOptions {
  std::uint32_t max_registers = 0;  // Zero means that there is no limit.
  std::optional<std::uint32_t> optimization_level;
  std::optional<std::uint32_t> cache_mode;  // The value is a CUjit_cacheMode.
  bool fuse_multiply_add = true;
  std::uint32_t target_sm = 0;  // Zero means the architecture of the current context.
  bool complete = true;         // This is false if the program gave other options that may change the code.

  // Reads the options of a driver call. The result holds no pointer into the program's memory.
  static JitOptions from_call(unsigned count, const CUjit_option* names, void* const* values);
  static JitOptions from_assembler(const image::AssemblerOptions& options);

  // Returns these options, with those that are unset taken from `other`.
  JitOptions combined_with(const JitOptions& other) const;
  // Returns the options as a command line for ptxas.
  std::string assembler_text() const;

  bool operator==(const JitOptions&) const = default;
};

struct JitError {
  CUresult result = CUDA_SUCCESS;
  std::string message;  // It includes the compiler's log.
};

// Loads PTX text, or any other image, into the current context.
tl::expected<OwnedModule, JitError> jit_compile(const driver::Driver& api, const void* image,
                                                const JitOptions& options);

// Compiles `ptx` for the current context, and returns the cubin.
tl::expected<std::string, JitError> jit_assemble(const driver::Driver& api, const std::string& ptx,
                                                 const JitOptions& options);

}  // namespace longhaul::runtime
