#pragma once

#include "ptx/ir.h"
#include "ptx/lexer.h"
#include "ptx/scopes.h"

namespace longhaul::ptx::syntax {

// Reads from `{` to its `}`. The function's signature must be as written, with its `.reg` parameters whole.
// Its variables keep their scope marks, because module-level names that they must avoid may still follow.
void parse_body(Lexer& lexer, Scopes& scopes, Function& function);

}  // namespace longhaul::ptx::syntax
