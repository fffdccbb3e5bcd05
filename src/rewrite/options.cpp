#include "rewrite/options.h"

#include <fmt/core.h>

#include "rewrite/source_digest.h"

namespace longhaul::rewrite {

std::string fingerprint(const Options& options) {
  // These bindings stop compiling when a field is added. Add the new field to the text below as well.
  const auto& [stress, batch, tailoring, fuse_multiply_add, may_change_rounding, lockstep, max_registers,
               stack_bytes, relocatable, bind_literals, assemble] = options;
  const auto& [block, copies_body] = tailoring;
  const auto& [width, height, depth] = block;
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {}", source_digest(), kManifestVersion,
                     stress, batch, width, height, depth, copies_body, fuse_multiply_add, may_change_rounding,
                     lockstep, max_registers, stack_bytes, relocatable, bind_literals,
                     static_cast<bool>(assemble));
}

}  // namespace longhaul::rewrite
