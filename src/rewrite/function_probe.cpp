#include "rewrite/function_probe.h"

#include <fmt/core.h>

#include "rewrite/extract.h"

namespace longhaul::rewrite {

// ptxas numbers the functions that code mentions, last kernel first, and then those in initialisers, in
// order. So a last variable changes no number, where another kernel would.
FunctionProbe make_function_probe(std::string_view text, const ptx::Module& module) {
  FunctionProbe probe = {std::string(text.substr(0, text.find('\0'))), address_taken_functions(module)};
  probe.ptx += fmt::format("\n.visible .global .align 8 .u64 {}[] = {{", kProbeTable);
  for (const std::string& function : probe.functions) probe.ptx += function + ", ";
  probe.ptx += "0};\n";
  return probe;
}

}  // namespace longhaul::rewrite
