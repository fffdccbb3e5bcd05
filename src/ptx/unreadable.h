// Passes over a statement of the module that the parser could not read, so that it costs nothing else.
#pragma once

#include "ptx/ir.h"
#include "ptx/lexer.h"
#include "ptx/scopes.h"

namespace longhaul::ptx::syntax {

struct SkippedStatement {
  Function function;  // Its `unreadable` is set. Its name is the one that the statement declares, if any.
  bool has_body = false;
};

// Reads the statement again from its `first` token, by its brackets alone. Throws `error`, which is why the
// statement could not be read, if it has no end.
SkippedStatement skip_statement(Lexer& lexer, const Scopes& scopes, const Token& first,
                                const SyntaxError& error);

}  // namespace longhaul::ptx::syntax
