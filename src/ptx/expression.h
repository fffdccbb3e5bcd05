// Folds constant expressions as ptxas does: C's operators on 64-bit integers and doubles.
#pragma once

#include <cstdint>

#include "ptx/lexer.h"

namespace longhaul::ptx::syntax {

struct Constant {
  enum class Kind : std::uint8_t { Signed, Unsigned, Float32, Float64 };

  Kind kind = Kind::Signed;
  std::uint64_t bits = 0;

  bool is_integer() const { return kind == Kind::Signed || kind == Kind::Unsigned; }
};

// A name other than WARP_SZ, the only one that a constant expression may hold.
bool names_something(const Token& token);

Constant parse_constant(Lexer& lexer);
std::int64_t parse_integer(Lexer& lexer);

// The `+4`, `+-4` or `-4` after a name; 0 if there is none.
std::int64_t parse_offset(Lexer& lexer);

}  // namespace longhaul::ptx::syntax
