// A PassHook sees the module after each pass. `longhaul rewrite --print-after` prints it, and the tests
// verify it (verify.h).
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "ptx/ir.h"

namespace longhaul::rewrite {

// A module goes through these forms in order.
enum class Form : std::uint8_t {
  Extracted,  // Instructions may be unknown or malformed, since the kernel has not been checked yet.
  AsWritten,  // Blocks may fall through, and any instruction may have a guard.
  Normal,     // Every function is in normal form (flow.h). A block that no path reaches may be empty.
  LaidOut,    // Blocks are in their final order, and may fall through to the next.
  Bound,      // The module also declares every name that it uses, so it can be assembled.
};

struct PassOutput {
  std::string_view pass;
  Form form;
  const ptx::Module& module;  // The kernel is its last function.
  const ptx::Module&
      original;  // Until it is bound, the module may take the address of a function of this one.
};

using PassHook = std::function<void(const PassOutput&)>;

}  // namespace longhaul::rewrite
