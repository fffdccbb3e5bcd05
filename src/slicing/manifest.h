// The manifest tells the runtime all that it needs to know about a rewritten kernel. The rewritten kernel is
// loaded in a module of its own, the *companion*, beside the program's *original* module.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace longhaul::slicing {

// The version must change whenever the runtime could not drive kernels that were rewritten before.
constexpr std::uint32_t kManifestVersion = 3;

// This names the companion's array that holds one 64-bit value for each binding. The array exists only if
// there are bindings.
constexpr std::string_view kBindingTable = "__longhaul_bindings";

// A binding is a variable or function of the original module that the rewritten kernel must share with it.
// The runtime looks up its value and writes that to the binding table.
struct Binding {
  enum class Kind : std::uint8_t {
    Variable,  // The value is the device address of the original's variable `name`.
    Function,  // The value is what a pointer to the function `name` holds in the original module.
  };

  Kind kind = Kind::Variable;
  std::string name;
  // If a variable's initialiser names the function, its pointer can be read from the variable `holder` at
  // this byte offset. If `holder` is empty, the pointer can be learned only from the original's machine code.
  std::string holder;
  std::uint64_t holder_offset = 0;
  // If this is true, the program may have overwritten the holder, so the pointer must be read from a fresh
  // load of the original image.
  bool holder_may_change = false;
  // This is the function's index among those whose address the module takes, in order of first mention.
  std::uint32_t mention = 0;
};

// The companion has its own copy of this `__constant__` variable, under the same name. The runtime must copy
// the original's contents to it, in stream order, before each job.
struct MirroredConstant {
  std::string name;
  std::uint64_t bytes = 0;
};

struct Parameter {
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
};

// A safepoint is a place in the kernel at which a thread may suspend.
struct Safepoint {
  std::string kind;          // The kind is "loop", "stretch", "meeting", "barrier", "collective" or "block".
  std::uint32_t number = 0;  // Resume words (protocol.h) name the safepoint by this number.
  std::string function;      // The name is mangled.
  std::uint32_t ptx_line = 0;
  std::string source_file;  // The name is empty if the PTX has no line information.
  std::uint32_t source_line = 0;
  std::uint32_t saved_bytes = 0;  // One thread saves this many bytes of registers and local memory here.
};

// Tailoring specialises a companion for one kind of launch (rewrite/resume/tailor.h).
struct Tailoring {
  std::array<std::uint32_t, 3> block = {};  // The companion needs this block shape. Zeros allow any shape.
  // If this is true, blocks that start afresh run a second copy of the body that has no code for resuming.
  bool copies_body = false;

  auto operator<=>(const Tailoring&) const = default;
};

struct Manifest {
  std::uint32_t version = kManifestVersion;
  std::string kernel;  // The kernel has this name in both the original and the companion.

  std::vector<Parameter> parameters;  // These are the original kernel's parameters.
  std::uint32_t parameter_bytes = 0;

  // This is true if a parameter is aligned to more than 16 bytes. The device then places the parameters at
  // other offsets, which depend on its architecture.
  bool has_over_aligned_parameter = false;

  std::vector<Safepoint> safepoints;
  std::uint32_t thread_bytes = 0;         // A suspended thread saves at most this many bytes.
  std::uint32_t static_shared_bytes = 0;  // A suspended block saves this much, besides dynamic shared memory.
  bool saves_dynamic_shared = false;
  // Every launch needs this much dynamic shared memory as scratch space.
  std::uint32_t least_dynamic_shared_bytes = 0;

  bool can_batch = false;      // This is true if Options::batch would take effect.
  bool can_fix_block = false;  // This and the next say whether each field of Tailoring would take effect.
  bool can_copy_body = false;
  bool batched = false;
  // This is true if threads may queue for one address or one lock, so that a wave of blocks can take far
  // longer than one thread's own work.
  bool may_contend = false;
  // This is true if a lane may spin on another lane that is held at a meeting point (meetings.h). The held
  // lane gets on only while a slice lasts, so some slices must have a minimum length.
  bool holds_may_block = false;
  bool recursive = false;
  bool needs_grid_workspace = false;  // This is true if the kernel needs the workspace of `grid.sync()`.
  // This is true if the address of a parameter escapes, so that the parameters need a copy that outlasts a
  // slice.
  bool needs_parameter_copy = false;

  std::vector<Binding> bindings;
  std::vector<MirroredConstant> constants;
};

std::string to_json(const Manifest& manifest);
Result<Manifest> manifest_from_json(std::string_view text);

}  // namespace longhaul::slicing
