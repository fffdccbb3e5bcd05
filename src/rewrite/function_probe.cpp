#include "rewrite/function_probe.h"

#include <fmt/core.h>

#include "rewrite/extract.h"

namespace longhaul::rewrite {

// The module's own text is kept as it is, since nothing may change the order in which ptxas meets its
// functions.
FunctionProbe make_function_probe(std::string_view text, const ptx::Module& module) {
  FunctionProbe probe = {std::string(text.substr(0, text.find('\0'))), address_taken_functions(module)};
  probe.ptx += fmt::format(
      "\n.visible .entry {}(.param .u64 __longhaul_out) {{\n"
      "  .reg .b64 %out, %pointer;\n"
      "  ld.param.u64 %out, [__longhaul_out];\n",
      kProbeKernel);
  for (std::size_t i = 0; i < probe.functions.size(); ++i) {
    probe.ptx +=
        fmt::format("  mov.u64 %pointer, {};\n  st.u64 [%out+{}], %pointer;\n", probe.functions[i], 8 * i);
  }
  probe.ptx += "  ret;\n}\n";
  return probe;
}

}  // namespace longhaul::rewrite
