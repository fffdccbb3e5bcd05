// The tests rewrite through this function, so that the IR verifier runs after every pass.
#pragma once

#include <stdexcept>
#include <string_view>

#include "rewrite/ir/verify.h"
#include "rewrite/rewrite.h"

namespace longhaul::differential {

struct BrokenIr : std::logic_error {
  using std::logic_error::logic_error;
};

// Throws BrokenIr as soon as a pass breaks the IR, because the next pass could crash on it.
inline slicing::OrRefusal<rewrite::RewrittenKernel> rewrite_verified(const ptx::Module& module,
                                                                     std::string_view kernel,
                                                                     const rewrite::Options& options = {}) {
  return rewrite::rewrite_kernel(module, kernel, options, [](const rewrite::PassOutput& output) {
    if (const Result<void> checked = rewrite::verify(output); !checked)
      throw BrokenIr(checked.error().message);
  });
}

}  // namespace longhaul::differential
