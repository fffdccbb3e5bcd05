#include "ptx/lexer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <limits>
#include <utility>

#include "ptx/limits.h"

namespace longhaul::ptx::syntax {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool continues_name(char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '$'; }

template <class Number, class Style>
bool read_whole(std::string_view text, Number& number, Style style) {
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number, style);
  return result.ec == std::errc() && result.ptr == text.data() + text.size();
}

bool decode_integer(std::string_view text, Token& token) {
  token.kind = Token::Kind::Integer;
  token.is_unsigned = text.ends_with('U');
  if (token.is_unsigned) text.remove_suffix(1);
  int base = 10;
  if (text.size() > 1 && text[0] == '0') {
    base = lower(text[1]) == 'x' ? 16 : lower(text[1]) == 'b' ? 2 : 8;
    text.remove_prefix(base == 8 ? 1 : 2);
  }
  if (!read_whole(text, token.bits, base)) return false;
  token.is_unsigned = token.is_unsigned || static_cast<std::int64_t>(token.bits) < 0;
  return true;
}

char radix_letter(std::string_view text) {
  return text.size() > 1 && text[0] == '0' && lower(text[1]) != 'e' && is_letter(text[1]) ? lower(text[1])
                                                                                          : '\0';
}

bool decode_number(std::string_view text, Token& token) {
  const char radix = radix_letter(text);
  if (radix == 'f' || radix == 'd') {
    token.kind = radix == 'f' ? Token::Kind::Float32 : Token::Kind::Float64;
    return text.size() == (radix == 'f' ? 10U : 18U) && read_whole(text.substr(2), token.bits, 16);
  }
  const auto marks_float = [](char c) { return c == '.' || lower(c) == 'e'; };
  if (radix != '\0' || std::none_of(text.begin(), text.end(), marks_float)) {
    return decode_integer(text, token);
  }
  double value = 0;
  if (!read_whole(text, value, std::chars_format::general)) return false;
  token.kind = Token::Kind::Float64;
  token.bits = std::bit_cast<std::uint64_t>(value);
  return true;
}

}  // namespace

void fail_for_mistake(std::uint32_t line, std::string message) {
  throw SyntaxError{line, std::move(message), true};
}

std::string cite(std::string_view text) {
  constexpr std::size_t kLongest = 80;
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string result = "`";
  for (const char c : text.substr(0, kLongest)) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte >= ' ' && byte <= '~') {
      result += c;
    } else {
      result += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
    }
  }
  return result + (text.size() > kLongest ? "...`" : "`");
}

Lexer::Lexer(std::string_view source) : source_(source), current_(scan()) {}

const Token& Lexer::peek_second() {
  if (!has_second_) second_ = scan();
  has_second_ = true;
  return second_;
}

Token Lexer::take() {
  const Token taken = current_;
  current_ = std::exchange(has_second_, false) ? second_ : scan();
  return taken;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) fail_expected(cite(text));
}

Token Lexer::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) fail_expected(what);
  return take();
}

std::uint32_t Lexer::expect_u32(std::string_view what) {
  if (current_.bits > std::numeric_limits<std::uint32_t>::max()) fail_expected(what);
  return static_cast<std::uint32_t>(expect(Token::Kind::Integer, what).bits);
}

void Lexer::rewind(const Token& earlier) {
  position_ = static_cast<std::size_t>(earlier.text.data() - source_.data());
  line_ = earlier.line;
  has_second_ = false;
  current_ = scan();
}

void Lexer::fail(std::string message) const { throw SyntaxError{current_.line, std::move(message)}; }

void Lexer::fail_expected(std::string_view what) const {
  fail("expected " + std::string(what) + ", found " +
       (at(Token::Kind::End) ? "the end of the text" : cite(current_.text)));
}

char Lexer::ahead(std::size_t distance) const {
  return position_ + distance < source_.size() ? source_[position_ + distance] : '\0';
}

void Lexer::skip_blanks() {
  for (;;) {
    const char c = ahead();
    if (c == ' ' || (c >= '\t' && c <= '\r')) {
      line_ += c == '\n' ? 1 : 0;
      ++position_;
    } else if (c == '/' && ahead(1) == '/') {
      position_ = std::min(source_.find('\n', position_), source_.size());
    } else if (c == '/' && ahead(1) == '*') {
      position_ += 2;
      skip_past("*/", "`/*` comment");
    } else {
      return;
    }
  }
}

void Lexer::skip_past(std::string_view closing, std::string_view what) {
  const std::size_t end = source_.find(closing, position_);
  if (end == std::string_view::npos)
    throw SyntaxError{line_, "this " + std::string(what) + " is never closed"};
  const std::string_view skipped = source_.substr(position_, end - position_);
  line_ += static_cast<std::uint32_t>(std::count(skipped.begin(), skipped.end(), '\n'));
  position_ = end + closing.size();
}

void Lexer::skip_name() {
  std::size_t end = position_;
  while (end < source_.size() && continues_name(source_[end])) ++end;
  position_ = end;
}

Token Lexer::scan() {
  const std::uint32_t last_line = line_;
  skip_blanks();
  Token token;
  token.line = position_ == source_.size() ? last_line : line_;
  if (position_ == source_.size()) return token;

  const std::size_t start = position_;
  const char c = ahead();
  // `.5` is a number, but the `.2d` of `tex.2d` is not.
  const bool starts_fraction = c == '.' && is_digit(ahead(1)) && lower(ahead(2)) != 'd' &&
                               (start == 0 || !continues_name(source_[start - 1]));
  if (is_digit(c) || starts_fraction) {
    scan_number(token);
  } else if (continues_name(c) || (c == '%' && continues_name(ahead(1)))) {
    ++position_;
    skip_name();
    token.kind = Token::Kind::Name;
  } else if (c == '.' && continues_name(ahead(1))) {
    token.kind = scan_dotted();
    if (loose_ && source_.substr(start, position_ - start) == ".source_begin")
      skip_past(".source_end", "`.source_begin`");
  } else if (c == '"') {
    scan_string();
    token.kind = Token::Kind::String;
  } else {
    scan_punctuation();
    token.kind = Token::Kind::Punctuation;
  }
  token.text = source_.substr(start, position_ - start);
  return token;
}

Token::Kind Lexer::scan_dotted() {
  ++position_;
  skip_name();
  while (ahead() == ':' && ahead(1) == ':' && continues_name(ahead(2))) {
    position_ += 2;
    skip_name();
  }
  return Token::Kind::Dotted;
}

void Lexer::scan_number(Token& token) {
  const std::size_t start = position_;
  const bool decimal = radix_letter(source_.substr(start, 2)) == '\0';
  skip_name();
  if (decimal && ahead() == '.') {
    ++position_;
    skip_name();
  }
  if (decimal && lower(source_[position_ - 1]) == 'e' && (ahead() == '+' || ahead() == '-')) {
    ++position_;
    skip_name();
  }
  const std::string_view text = source_.substr(start, position_ - start);
  if (!decode_number(text, token) && !loose_) {
    throw SyntaxError{line_, cite(text) + " is not a number that fits in 64 bits"};
  }
}

void Lexer::scan_string() {
  const std::size_t end = source_.find_first_of(std::string_view("\"\n\0", 3), position_ + 1);
  if (end == std::string_view::npos || source_[end] != '"') {
    throw SyntaxError{line_, "this string has no closing quote"};
  }
  position_ = end + 1;
}

void Lexer::scan_punctuation() {
  constexpr std::string_view kAlone = ",;[]{}()+-@:*/%~^?";
  constexpr std::string_view kMayPair = "<>=!&|";
  constexpr std::array<std::string_view, 8> kPairs = {"<<", ">>", "<=", ">=", "==", "!=", "&&", "||"};
  if (kAlone.find(ahead()) != std::string_view::npos) {
    ++position_;
  } else if (kMayPair.find(ahead()) != std::string_view::npos) {
    position_ +=
        std::find(kPairs.begin(), kPairs.end(), source_.substr(position_, 2)) != kPairs.end() ? 2 : 1;
  } else if (ahead() == '#') {
    throw SyntaxError{line_, "unexpected `#`; run the file through a C preprocessor first"};
  } else if (loose_) {
    ++position_;
  } else {
    throw SyntaxError{line_, "unexpected character " + cite(source_.substr(position_, 1))};
  }
}

void check_nesting(const Lexer& lexer, std::uint32_t depth) {
  if (depth > kMaxNesting)
    fail_for_mistake(lexer.peek().line, "nesting is deeper than the limit of " + std::to_string(kMaxNesting));
}

}  // namespace longhaul::ptx::syntax
