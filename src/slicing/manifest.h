// All that the runtime needs to know about a rewritten kernel.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace longhaul::slicing {

// Changes whenever rewritten kernels and the runtime would no longer understand each other.
constexpr std::uint32_t kManifestVersion = 3;

// The companion module's array of one 64-bit value for each binding. It exists if there are any bindings.
constexpr std::string_view kBindingTable = "__longhaul_bindings";

// Something of the original module that the rewritten kernel must share with it.
struct Binding {
  enum class Kind : std::uint8_t {
    Variable,  // The value is the device address of the original's variable `name`.
    Function,  // The value is what a pointer to the function `name` holds in the original module.
  };

  Kind kind = Kind::Variable;
  std::string name;
  // For a function that an initialiser names, the variable and the byte offset at which its pointer can be
  // read. When `holder` is empty, only the original's machine code can tell.
  std::string holder;
  std::uint64_t holder_offset = 0;
  // The program may have overwritten the holder, so it must be read from a fresh load of the original image.
  bool holder_may_change = false;
  // The function's place among those whose address the module takes, in order of first mention.
  std::uint32_t mention = 0;
};

// A `__constant__` variable that the companion module has a copy of, under the same name. It must be copied
// from the original's, in stream order, before each job.
struct MirroredConstant {
  std::string name;
  std::uint64_t bytes = 0;
};

struct Parameter {
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
};

struct Safepoint {
  std::string kind;          // "loop", "stretch", "meeting", "barrier", "collective" or "block".
  std::uint32_t number = 0;  // In a resume word.
  std::string function;      // Mangled.
  std::uint32_t ptx_line = 0;
  std::string source_file;  // Empty without line info.
  std::uint32_t source_line = 0;
  std::uint32_t saved_bytes = 0;  // For one thread, registers and local memory.
};

// See tailor.h.
struct Tailoring {
  std::array<std::uint32_t, 3> block = {};  // Zeros for any.
  bool copies_body = false;

  auto operator<=>(const Tailoring&) const = default;
};

struct Manifest {
  std::uint32_t version = kManifestVersion;
  std::string kernel;  // The same name in both modules.

  std::vector<Parameter> parameters;  // The original kernel's.
  std::uint32_t parameter_bytes = 0;

  // Beyond 16 bytes. The device then has the parameters at other offsets, which depend on its architecture.
  bool has_over_aligned_parameter = false;

  std::vector<Safepoint> safepoints;
  std::uint32_t thread_bytes = 0;         // The most that a suspended thread saves.
  std::uint32_t static_shared_bytes = 0;  // What a suspended block saves, besides dynamic shared memory.
  bool saves_dynamic_shared = false;
  std::uint32_t least_dynamic_shared_bytes = 0;  // Every launch needs this much, as scratch space.

  bool can_batch = false;      // Options::batch would take effect.
  bool can_fix_block = false;  // These two say the same of Tailoring.
  bool can_copy_body = false;
  bool batched = false;
  // Threads may queue for one address or one lock, so that a wave can take far longer than a thread's own
  // work.
  bool may_contend = false;
  // A lane may wait for another that is held at a meeting point (meetings.h), so not every slice may be over
  // as soon as it starts.
  bool holds_may_block = false;
  bool recursive = false;
  bool needs_grid_workspace = false;  // For `grid.sync()`.
  bool needs_parameter_copy = false;  // The address of a parameter escapes.

  std::vector<Binding> bindings;
  std::vector<MirroredConstant> constants;
};

std::string to_json(const Manifest& manifest);
Result<Manifest> manifest_from_json(std::string_view text);

}  // namespace longhaul::slicing
