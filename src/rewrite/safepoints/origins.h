// Says where in the program a safepoint is.
#pragma once

#include <string>
#include <vector>

#include "rewrite/frame/sliced_kernel.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

class Origins {
 public:
  // Takes an extracted module before its functions move into the kernel.
  explicit Origins(const ptx::Module& module);

  // All but Safepoint::saved_bytes. Code from a toolkit's or the system's header is blamed on its caller.
  Safepoint locate(const Site& site) const;

 private:
  struct Span {
    std::string function;
    std::uint32_t first_line = 0;
    std::uint32_t last_line = 0;
  };

  std::string path_of(const ptx::SourceLocation& location) const;

  std::vector<Span> spans_;  // The kernel's is last.
  std::vector<ptx::SourceFile> files_;
};

}  // namespace longhaul::rewrite
