#include "slicing/allowances.h"

#include <algorithm>

#include "base/text.h"

namespace longhaul::slicing {

Result<Allowances> parse_allowances(std::string_view list) {
  Allowances allowed;
  while (!list.empty()) {
    const std::string_view name = list.substr(0, list.find(','));
    list.remove_prefix(std::min(name.size() + 1, list.size()));
    if (name != "other-ptx" && name != "rounding")
      return fail("{} is not something to allow; choose other-ptx or rounding", quote(name, 60));
    (name == "rounding" ? allowed.rounding : allowed.other_ptx) = true;
  }
  return allowed;
}

std::string allowances_text(const Allowances& allowed) {
  if (!allowed.rounding) return allowed.other_ptx ? "other-ptx" : "";
  return allowed.other_ptx ? "other-ptx,rounding" : "rounding";
}

}  // namespace longhaul::slicing
