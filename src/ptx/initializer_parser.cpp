#include "ptx/initializer_parser.h"

#include <bit>
#include <utility>

#include "ptx/expression.h"

namespace longhaul::ptx::syntax {
namespace {

class InitializerParser {
 public:
  InitializerParser(Lexer& lexer, const Scopes& scopes, Variable& variable)
      : lexer_(lexer), scopes_(scopes), variable_(variable) {}

  std::uint64_t parse_item(std::uint32_t depth) {
    check_nesting(lexer_, depth);
    if (!lexer_.accept("{")) {
      append(parse_value());
      return 1;
    }
    std::uint64_t items = 0;
    for (; !lexer_.accept("}"); ++items) {
      if (items > 0 && !lexer_.accept(",")) lexer_.fail_expected("`,` or `}`");
      parse_item(depth + 1);
    }
    return items;
  }

 private:
  std::uint64_t parse_value() {
    if (names_something(lexer_.peek())) return parse_address(std::nullopt);
    if (lexer_.at(Token::Kind::Integer) && lexer_.peek_second().text == "(") return parse_masked();
    const Constant value = parse_constant(lexer_);
    if (value.is_integer() && is_float(variable_.type)) {
      lexer_.fail("an integer cannot initialise a floating-point variable; write it as 1.0 or 0f3F800000");
    }
    if (value.kind == Constant::Kind::Float64 && size_of(variable_.type) == 4) {
      return std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(value.bits)));
    }
    return value.bits;
  }

  std::uint64_t parse_masked() {
    const Token mask = lexer_.take();
    const int shift = std::countr_zero(mask.bits);
    if (mask.bits == 0 || shift % 8 != 0 || mask.bits >> shift != 0xFF) {
      lexer_.fail("the mask " + cite(mask.text) + " does not select one byte");
    }
    lexer_.expect("(");
    const std::uint64_t value = names_something(lexer_.peek())
                                    ? parse_address(static_cast<std::uint8_t>(shift / 8))
                                    : static_cast<std::uint64_t>(parse_integer(lexer_));
    lexer_.expect(")");
    return (value & mask.bits) >> shift;
  }

  // Returns the zero that stands in the address's place.
  std::uint64_t parse_address(std::optional<std::uint8_t> byte) {
    Relocation relocation{.offset = variable_.initial_bytes.size(), .byte = byte};
    relocation.generic = lexer_.at("generic") && lexer_.peek_second().text == "(";
    if (relocation.generic) {
      lexer_.take();
      lexer_.take();
    }
    const Token name = lexer_.expect(Token::Kind::Name, "a variable or function");
    const Meaning* meaning = scopes_.find(name.text).meaning;
    if (meaning == nullptr ||
        (meaning->kind != Meaning::Kind::Variable && meaning->kind != Meaning::Kind::Function)) {
      throw SyntaxError{name.line, cite(name.text) + " is not a variable or function declared earlier"};
    }
    relocation.symbol = meaning->symbol;
    if (relocation.generic) lexer_.expect(")");
    relocation.addend = parse_offset(lexer_);
    variable_.relocations.push_back(std::move(relocation));
    return 0;
  }

  void append(std::uint64_t bits) {
    for (std::uint32_t byte = 0; byte < size_of(variable_.type); ++byte, bits >>= 8) {
      variable_.initial_bytes.push_back(static_cast<std::uint8_t>(bits));
    }
  }

  Lexer& lexer_;
  const Scopes& scopes_;
  Variable& variable_;
};

}  // namespace

std::uint64_t parse_initializer(Lexer& lexer, const Scopes& scopes, Variable& variable) {
  if (variable.type == Type::Pred || variable.type == Type::B128 || variable.type >= Type::Texref) {
    lexer.fail("an initialiser for a ." + std::string(name_of(variable.type)) + " variable is not supported");
  }
  if (variable.space != Space::Global && variable.space != Space::Const) {
    lexer.fail("only .global and .const variables can have an initialiser");
  }
  const std::uint64_t items = InitializerParser(lexer, scopes, variable).parse_item(0);
  if (variable.initial_bytes.size() / size_of(variable.type) % variable.vector_width != 0) {
    lexer.fail("the initialiser of " + cite(variable.name) + " leaves a vector incomplete");
  }
  return items;
}

}  // namespace longhaul::ptx::syntax
