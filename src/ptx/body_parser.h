#pragma once

#include <vector>

#include "ptx/ir.h"
#include "ptx/lexer.h"
#include "ptx/scopes.h"

namespace longhaul::ptx::syntax {

// Reads from `{` to its `}`. The function's signature must be as written, with its `.reg` parameters whole.
// Its variables keep their scope marks, because module-level names that they must avoid may still follow.
// The functions that the body declares, as inline PTX may, go into `declared`; they belong to the module.
void parse_body(Lexer& lexer, Scopes& scopes, Function& function, std::vector<Function>& declared);

}  // namespace longhaul::ptx::syntax
