// Declarations of variables, registers, parameters and functions.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ptx/ir.h"
#include "ptx/lexer.h"
#include "ptx/scopes.h"

namespace longhaul::ptx::syntax {

struct Declaration {
  Variable variable;
  std::optional<std::uint32_t> count;  // The 9 of `.reg .b32 %r<9>`. Other spaces come expanded.
};

// Internal if the text names none.
Linkage parse_linkage(Lexer& lexer);

// Reads a whole statement, from its state space to its semicolon.
std::vector<Declaration> parse_declarations(Lexer& lexer, Scopes& scopes, Linkage linkage);

// Reads a list in parentheses, if there is one.
std::vector<Variable> parse_parameters(Lexer& lexer);

// Reads from `.func` or `.entry` up to the body or the semicolon.
Function parse_function_head(Lexer& lexer, Linkage linkage);

// Makes one nameless parameter of each component of each `.reg` parameter.
void split_register_parameters(Signature& signature);

// Reads the strings and the semicolon that follow `.pragma`, and drops the quotes.
std::vector<std::string> parse_pragma(Lexer& lexer);

}  // namespace longhaul::ptx::syntax
