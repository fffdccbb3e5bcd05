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
  const auto form = facts->can_remap ? longhaul::slicing::kGatedAndRemapped : longhaul::slicing::kGated;
  const auto bound = make_copy(cubin, "k", form, [&](const auto&...) {
                       return std::string(cubin);
                     }).and_then([](const std::string& gated) {
    return bind_variables(gated, [](const auto&...) { return std::uint64_t{0x7F12'3456'7800}; });
  });
  if (bound && !CubinFile::read(bound->bytes)) std::abort();
  return 0;
}
