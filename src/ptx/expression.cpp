#include "ptx/expression.h"

#include <array>
#include <bit>
#include <optional>
#include <utility>

namespace longhaul::ptx::syntax {
namespace {

using ConstantKind = Constant::Kind;

Constant truth(bool value) { return {ConstantKind::Signed, value ? 1U : 0U}; }
Constant real(double value) { return {ConstantKind::Float64, std::bit_cast<std::uint64_t>(value)}; }

// 0 for a token that is no binary operator.
int precedence_of(const Token& token) {
  constexpr std::array<std::pair<std::string_view, int>, 18> kOperators = {{
      {"||", 1},
      {"&&", 2},
      {"|", 3},
      {"^", 4},
      {"&", 5},
      {"==", 6},
      {"!=", 6},
      {"<", 7},
      {">", 7},
      {"<=", 7},
      {">=", 7},
      {"<<", 8},
      {">>", 8},
      {"+", 9},
      {"-", 9},
      {"*", 10},
      {"/", 10},
      {"%", 10},
  }};
  if (token.text == "," || token.text == ";") return 0;
  for (const auto& [text, precedence] : kOperators) {
    if (text == token.text) return precedence;
  }
  return 0;
}

template <class Number>
std::optional<Constant> compare(std::string_view op, Number a, Number b) {
  if (op == "==") return truth(a == b);
  if (op == "!=") return truth(a != b);
  if (op == "<") return truth(a < b);
  if (op == ">") return truth(a > b);
  if (op == "<=") return truth(a <= b);
  if (op == ">=") return truth(a >= b);
  return std::nullopt;
}

std::optional<Constant> fold_reals(std::string_view op, double a, double b) {
  if (op == "+") return real(a + b);
  if (op == "-") return real(a - b);
  if (op == "*") return real(a * b);
  if (op == "/") return real(a / b);
  return compare(op, a, b);
}

std::uint64_t divide(ConstantKind kind, std::uint64_t a, std::uint64_t b) {
  if (kind == ConstantKind::Unsigned) return a / b;
  const auto divisor = static_cast<std::int64_t>(b);
  return divisor == -1 ? 0 - a : static_cast<std::uint64_t>(static_cast<std::int64_t>(a) / divisor);
}

std::optional<Constant> fold_integers(std::string_view op, Constant left, Constant right) {
  const ConstantKind kind = left.kind == right.kind ? left.kind : ConstantKind::Unsigned;
  const std::uint64_t a = left.bits;
  const std::uint64_t b = right.bits;
  const auto signed_a = static_cast<std::int64_t>(a);
  if (op == "+") return Constant{kind, a + b};
  if (op == "-") return Constant{kind, a - b};
  if (op == "*") return Constant{kind, a * b};
  if (op == "/") return Constant{kind, divide(kind, a, b)};
  if (op == "%") return Constant{ConstantKind::Unsigned, a % b};
  if (op == "&") return Constant{kind, a & b};
  if (op == "|") return Constant{kind, a | b};
  if (op == "^") return Constant{kind, a ^ b};
  if (op == "&&") return truth(a != 0 && b != 0);
  if (op == "||") return truth(a != 0 || b != 0);
  if (op == "<<") return Constant{left.kind, a << (b % 64)};
  if (op == ">>") {
    const bool logical = left.kind == ConstantKind::Unsigned;
    return Constant{left.kind, logical ? a >> (b % 64) : static_cast<std::uint64_t>(signed_a >> (b % 64))};
  }
  return kind == ConstantKind::Unsigned ? compare(op, a, b)
                                        : compare(op, signed_a, static_cast<std::int64_t>(b));
}

Constant fold(const Token& op, Constant left, Constant right) {
  std::optional<Constant> result;
  if (left.is_integer() && right.is_integer()) {
    if ((op.text == "/" || op.text == "%") && right.bits == 0) {
      throw SyntaxError{op.line, "a constant expression divides by zero"};
    }
    result = fold_integers(op.text, left, right);
  } else if (left.kind == ConstantKind::Float64 && right.kind == ConstantKind::Float64) {
    result = fold_reals(op.text, std::bit_cast<double>(left.bits), std::bit_cast<double>(right.bits));
  }
  if (!result) throw SyntaxError{op.line, cite(op.text) + " cannot join constants of these types"};
  return *result;
}

Constant negative(Constant value) {
  if (value.is_integer()) return {value.kind, 0 - value.bits};
  return {value.kind, value.bits ^ (std::uint64_t{1} << (value.kind == ConstantKind::Float32 ? 31 : 63))};
}

Constant require_integer(const Lexer& lexer, Constant value) {
  if (!value.is_integer()) lexer.fail("expected an integer, found a floating-point constant");
  return value;
}

Constant parse_conditional(Lexer& lexer, std::uint32_t depth);

Constant parse_literal(Lexer& lexer) {
  if (lexer.accept("WARP_SZ")) return {ConstantKind::Signed, 32};
  if (lexer.at(Token::Kind::Float32)) return {ConstantKind::Float32, lexer.take().bits};
  if (lexer.at(Token::Kind::Float64)) return {ConstantKind::Float64, lexer.take().bits};
  const Token token = lexer.expect(Token::Kind::Integer, "a value");
  return {token.is_unsigned ? ConstantKind::Unsigned : ConstantKind::Signed, token.bits};
}

Constant parse_unary(Lexer& lexer, std::uint32_t depth) {
  check_nesting(lexer, depth);
  if (!lexer.at(Token::Kind::Punctuation)) return parse_literal(lexer);
  const auto integer = [&] { return require_integer(lexer, parse_unary(lexer, depth + 1)).bits; };
  if (lexer.accept("+")) return parse_unary(lexer, depth + 1);
  if (lexer.accept("-")) return negative(parse_unary(lexer, depth + 1));
  if (lexer.accept("!")) return truth(integer() == 0);
  if (lexer.accept("~")) return {ConstantKind::Unsigned, ~integer()};
  if (!lexer.accept("(")) lexer.fail_expected("a value");
  if (lexer.at(".s64") || lexer.at(".u64")) {
    const ConstantKind kind = lexer.take().text == ".s64" ? ConstantKind::Signed : ConstantKind::Unsigned;
    lexer.expect(")");
    return {kind, integer()};
  }
  const Constant inner = parse_conditional(lexer, depth + 1);
  lexer.expect(")");
  return inner;
}

Constant parse_binary(Lexer& lexer, int weakest, std::uint32_t depth) {
  Constant left = parse_unary(lexer, depth);
  for (;;) {
    const int precedence = precedence_of(lexer.peek());
    if (precedence < weakest) return left;
    const Token op = lexer.take();
    left = fold(op, left, parse_binary(lexer, precedence + 1, depth + 1));
  }
}

Constant parse_conditional(Lexer& lexer, std::uint32_t depth) {
  const Constant condition = parse_binary(lexer, 1, depth);
  if (!lexer.accept("?")) return condition;
  const Constant if_true = parse_conditional(lexer, depth + 1);
  lexer.expect(":");
  const Constant if_false = parse_conditional(lexer, depth + 1);
  return require_integer(lexer, condition).bits != 0 ? if_true : if_false;
}

}  // namespace

bool names_something(const Token& token) { return token.is(Token::Kind::Name) && token.text != "WARP_SZ"; }

Constant parse_constant(Lexer& lexer) { return parse_conditional(lexer, 0); }

std::int64_t parse_integer(Lexer& lexer) {
  return static_cast<std::int64_t>(require_integer(lexer, parse_constant(lexer)).bits);
}

std::int64_t parse_offset(Lexer& lexer) { return lexer.at("+") || lexer.at("-") ? parse_integer(lexer) : 0; }

}  // namespace longhaul::ptx::syntax
