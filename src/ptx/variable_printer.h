#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ptx/ir.h"

namespace longhaul::ptx::syntax {

// ".visible ", or nothing for Linkage::Internal.
std::string_view linkage_prefix(Linkage linkage);

// From the state space to the array's length, under the given name.
void append_declarator(std::string& out, const Variable& variable, std::string_view name);

// A statement for each, in their order except that a variable comes after those that its initialiser names.
void append_variables(std::string& out, const std::vector<Variable>& variables, std::string_view indent);

}  // namespace longhaul::ptx::syntax
