#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace longhaul::interpreter {

using Dim3 = std::array<std::uint32_t, 3>;

enum class FaultKind : std::uint8_t {
  InvalidLaunch,  // The shape, shared memory or parameter buffer does not suit the kernel. Nothing ran.
  OutOfBounds,    // Also a store to read-only memory, and a bad texture handle or `free`.
  Misaligned,
  Trap,
  AssertFailed,
  StackOverflow,
  BadJump,             // A call through a bad function pointer, or a `brx.idx` index out of range.
  BadSynchronisation,  // A barrier or a warp collective used in a way that PTX leaves undefined.
  Deadlock,
  Unsupported,  // An instruction or a call that the interpreter lacks.
  TimedOut,     // Launch::time_limit or Launch::instruction_limit.
  Stopped,      // Launch::stop.
};

// "out of bounds".
std::string_view name_of(FaultKind kind);

// Why a launch ended early.
struct Fault {
  FaultKind kind = FaultKind::Trap;
  std::string kernel;
  Dim3 block = {};
  Dim3 thread = {};
  std::uint32_t line = 0;  // In the PTX text; 0 for an instruction that a pass made.
  std::string detail;

  // All of the above, as one line.
  std::string message() const;
};

}  // namespace longhaul::interpreter
