// The risks that the user accepts with `--allow`, so that more kernels can be sliced by threads.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace longhaul::slicing {

// This variable holds a list for parse_allowances(). `longhaul run` sets it, and so may the user.
constexpr const char* kAllowVariable = "LONGHAUL_ALLOW";

struct Allowances {
  bool other_ptx = false;  // PTX for another architecture may stand in for the machine code.
  bool rounding = false;   // The last bit of a floating-point sum may differ from the original's.
};

// Accepts "other-ptx" and "rounding", separated by commas. The empty text allows nothing.
Result<Allowances> parse_allowances(std::string_view list);
// Returns the list in one fixed order.
std::string allowances_text(const Allowances& allowed);

}  // namespace longhaul::slicing
