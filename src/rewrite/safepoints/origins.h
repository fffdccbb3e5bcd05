// Origins says where in the original program a safepoint is.
#pragma once

#include <string>
#include <vector>

#include "rewrite/frame/sliced_kernel.h"
#include "rewrite/ir/contract.h"

namespace longhaul::rewrite {

class Origins {
 public:
  // Takes the extracted module before its functions are inlined into the kernel.
  explicit Origins(const ptx::Module& module);

  // Returns the site's kind and place. Code from a header of the toolkit or the system is reported at the
  // line that called it.
  Safepoint locate(const Site& site) const;

 private:
  struct Span {
    std::string function;
    std::uint32_t first_line = 0;
    std::uint32_t last_line = 0;
  };

  std::string path_of(const ptx::SourceLocation& location) const;

  std::vector<Span> spans_;  // The kernel's span is the last.
  std::vector<ptx::SourceFile> files_;
};

}  // namespace longhaul::rewrite
