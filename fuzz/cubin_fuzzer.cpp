// No cubin may crash the editor, and what the editor writes must be readable. The input is both the module of
// the kernel `k` and the compiled gate.
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "machine_code/cubin_file.h"
#include "machine_code/gated_kernel.h"
#include "machine_code/variables.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace longhaul::machine_code;
  const std::string_view cubin(reinterpret_cast<const char*>(data), size);
  const auto facts = describe_kernel(cubin, "k");
  if (!facts) return 0;
  const auto assemble = [&](const auto&...) { return std::string(cubin); };
  const auto find = [](const auto&...) { return std::uint64_t{0x7F12'3456'7800}; };
  for (const bool has_gate : {true, false}) {
    const auto copy =
        make_copy(cubin, "k", {has_gate, facts->can_remap ? longhaul::slicing::kAllAxes : 0}, assemble);
    if (!copy) continue;
    const auto bound = bind_variables(*copy, find);
    if (bound && !CubinFile::read(bound->bytes)) std::abort();
  }
  return 0;
}
