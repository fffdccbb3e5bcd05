#include "rewrite/finish.h"

#include <string>

namespace longhaul::rewrite {

void cap_registers(SlicedKernel& kernel, std::uint32_t cap) {
  if (cap != 0 && kernel.function.directive("maxnreg") == nullptr)
    kernel.function.directives.push_back({"maxnreg", {std::to_string(cap)}});
}

void lay_out_blocks(SlicedKernel& kernel) {
  for (Function& function : kernel.module.functions) {
    if (function.is_defined()) BlockOrder(function).apply(function);
  }
  kernel.order.apply(kernel.function);
}

}  // namespace longhaul::rewrite
