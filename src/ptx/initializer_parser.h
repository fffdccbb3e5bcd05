#pragma once

#include <cstdint>

#include "ptx/ir.h"
#include "ptx/lexer.h"
#include "ptx/scopes.h"

namespace longhaul::ptx::syntax {

// Reads what follows `=` into the variable's bytes and relocations, and returns how many items the outermost
// braces hold. Short rows are packed together: ptxas does so, although its manual says that they are padded.
std::uint64_t parse_initializer(Lexer& lexer, const Scopes& scopes, Variable& variable);

}  // namespace longhaul::ptx::syntax
