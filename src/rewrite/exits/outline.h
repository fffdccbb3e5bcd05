// OutlinedCode moves code out of the kernel into a function, so that many places can run it without joining.
#pragma once

#include <string>
#include <vector>

#include "rewrite/analysis/liveness.h"

namespace longhaul::rewrite {

class OutlinedCode {
 public:
  // Copies `blocks` of `kernel` into a new function of `module`. The first is the entry. The function returns
  // where the code ends the thread or leaves these blocks. It gives back those of the `wanted` registers that
  // it writes.
  OutlinedCode(ptx::Module& module, const Function& kernel, std::string name,
               const std::vector<BlockId>& blocks, const RegisterSet& wanted = {});

  // Appends a call, which has the effect of the code.
  void call(Builder& build) const;

 private:
  std::string name_;
  // A function cannot name the kernel's parameters and variables, so the caller reads them for it.
  std::vector<Instruction> preparation_;
  RegisterSet inputs_;
  RegisterSet outputs_;
  std::uint32_t result_bytes_ = 0;
};

}  // namespace longhaul::rewrite
