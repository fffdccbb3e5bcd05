#pragma once

#include <vector>

#include "ptx/ir.h"
#include "ptx/lexer.h"
#include "ptx/scopes.h"

namespace longhaul::ptx::syntax {

// Reads from `{` to its `}`. The function's signature must be as written, with its `.reg` parameters whole.
// Its variables keep their scope marks, because module-level names that they must avoid may still follow.
// Returns the functions that the body declares, as inline PTX may; they belong to the module.
std::vector<Function> parse_body(Lexer& lexer, Scopes& scopes, Function& function);

}  // namespace longhaul::ptx::syntax
