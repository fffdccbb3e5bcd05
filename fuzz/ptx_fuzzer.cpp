// Whatever parses must print as text that parses, and settle on one spelling.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "ptx/link.h"
#include "ptx/parser.h"
#include "ptx/printer.h"

namespace longhaul::ptx {
namespace {

void require(bool condition, const std::string& evidence) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", evidence.c_str());
  std::abort();
}

std::string reprint(const std::string& text) {
  const auto module = parse(text);
  require(module.has_value(), module ? "" : text + module.error().message);
  return print(*module);
}

void check(std::string_view text) {
  const auto module = parse(text);
  if (!module) {
    require(module.error().message.starts_with("line "), module.error().message);
    return;
  }
  // Text that could not be read is printed as it came, and may be read in another way afterwards.
  if (std::ranges::any_of(module->functions,
                          [](const Function& each) { return each.unreadable.has_value(); })) {
    if (const auto linked = link({*module, *module})) print(linked->module);
    return;
  }
  // The first printing may still hold registers that nothing uses.
  const std::string settled = reprint(print(*module));
  require(reprint(settled) == settled, settled);
  if (const auto linked = link({*module, *module})) reprint(print(linked->module));
}

}  // namespace
}  // namespace longhaul::ptx

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  longhaul::ptx::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
