#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ptx/words.h"

namespace longhaul::ptx::syntax {

// Unwinds the parser. It never leaves parse().
struct SyntaxError {
  std::uint32_t line = 0;
  std::string message;
  // A mistake is wrong in any version of PTX, or passes a limit. Any other error may come from a new
  // construct.
  bool is_mistake = false;
};

[[noreturn]] void fail_for_mistake(std::uint32_t line, std::string message);

struct Token {
  enum class Kind : std::uint8_t {
    End,
    Name,    // `%r1`, `$L__BB0_1`, `add`, `_`.
    Dotted,  // `.u32`, `.shared::cta`, `.2d`.
    Integer,
    Float32,
    Float64,
    String,  // With its quotes.
    Punctuation,
  };

  Kind kind = Kind::End;
  bool is_unsigned = false;
  std::uint32_t line = 1;
  std::string_view text;
  std::uint64_t bits = 0;  // Of a number.

  bool is(Kind wanted) const { return kind == wanted; }
};

// Input text made fit for an error message: in backquotes, short, and printable.
std::string cite(std::string_view text);

// Reads tokens on demand. Their text points into the source.
class Lexer {
 public:
  explicit Lexer(std::string_view source);

  const Token& peek() const { return current_; }
  const Token& peek_second();
  bool at(std::string_view text) const { return is_same_word(current_.text, text); }
  bool at(Token::Kind kind) const { return current_.kind == kind; }

  Token take();
  bool accept(std::string_view text) {
    if (!at(text)) return false;
    take();
    return true;
  }
  void expect(std::string_view text);
  Token expect(Token::Kind kind, std::string_view what);
  std::uint32_t expect_u32(std::string_view what);

  // Makes `earlier`, a token that this lexer has returned, the next one again.
  void rewind(const Token& earlier);
  // While the lexer is loose, a bad number or character is a token, and so is all from `.source_begin` to
  // `.source_end`. That suits text that is only passed over.
  void set_loose(bool loose) { loose_ = loose; }

  [[noreturn]] void fail(std::string message) const;
  [[noreturn]] void fail_expected(std::string_view what) const;

 private:
  char ahead(std::size_t distance = 0) const;
  void skip_blanks();
  void skip_past(std::string_view closing, std::string_view what);
  void skip_name();
  Token scan();
  Token::Kind scan_dotted();
  void scan_number(Token& token);
  void scan_string();
  void scan_punctuation();

  std::string_view source_;
  std::size_t position_ = 0;
  std::uint32_t line_ = 1;
  bool loose_ = false;
  Token current_;  // The constructor scans it, which reads the members above.
  Token second_;
  bool has_second_ = false;
};

// Refuses to go deeper than kMaxNesting, which keeps the parser's recursion off the end of the stack.
void check_nesting(const Lexer& lexer, std::uint32_t depth);

}  // namespace longhaul::ptx::syntax
