#include "ptx/declaration_parser.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ptx/expression.h"
#include "ptx/initializer_parser.h"
#include "ptx/limits.h"

namespace longhaul::ptx::syntax {
namespace {

std::optional<Space> accept_space(Lexer& lexer) {
  if (!lexer.at(Token::Kind::Dotted)) return std::nullopt;
  for (const Space space :
       {Space::Reg, Space::Param, Space::Global, Space::Const, Space::Local, Space::Shared}) {
    if (lexer.peek().text.substr(1) != name_of(space)) continue;
    lexer.take();
    return space;
  }
  return std::nullopt;
}

std::uint32_t parse_alignment(Lexer& lexer) {
  if (lexer.at(Token::Kind::Integer) && !std::has_single_bit(lexer.peek().bits)) {
    lexer.fail("the alignment " + cite(lexer.peek().text) + " is not a power of two");
  }
  return lexer.expect_u32("an alignment");
}

std::string parse_pointer_attribute(Lexer& lexer) {
  std::string attribute = ".ptr";
  if (const auto space = accept_space(lexer)) attribute.append(" .").append(name_of(*space));
  if (lexer.accept(".align")) attribute.append(" .align ").append(std::to_string(parse_alignment(lexer)));
  return attribute;
}

void parse_managed_attribute(Lexer& lexer) {
  lexer.expect("(");
  if (!lexer.accept(".managed")) lexer.fail("the attribute " + cite(lexer.peek().text) + " is not supported");
  lexer.expect(")");
}

// Everything before the name.
Variable parse_specifiers(Lexer& lexer) {
  Variable variable;
  std::optional<Space> space;
  std::optional<Type> type;
  while (lexer.at(Token::Kind::Dotted)) {
    if (lexer.accept(".align")) {
      variable.alignment = std::max(variable.alignment, parse_alignment(lexer));
    } else if (lexer.accept(".attribute")) {
      parse_managed_attribute(lexer);
      variable.managed = true;
    } else if (!space) {
      space = accept_space(lexer);
      if (!space) lexer.fail("unknown directive " + cite(lexer.peek().text));
    } else if (lexer.accept(".ptr")) {
      variable.pointer_attribute = parse_pointer_attribute(lexer);
    } else if (lexer.at(".v2") || lexer.at(".v4") || lexer.at(".v8")) {
      variable.vector_width = static_cast<std::uint32_t>(lexer.take().text[2] - '0');
    } else {
      if (type) lexer.fail_expected("a name");
      type = type_named(lexer.peek().text.substr(1));
      if (!type) lexer.fail_expected("a type");
      lexer.take();
    }
  }
  if (!space) lexer.fail_expected("a declaration");
  if (!type) lexer.fail_expected("a type");
  if (*space == Space::Reg && *type >= Type::Texref) lexer.fail("a register cannot have an opaque type");
  variable.space = *space;
  variable.type = *type;
  return variable;
}

void multiply_length(const Lexer& lexer, Variable& variable, std::uint64_t factor) {
  const std::uint64_t limit =
      variable.space == Space::Global ? kMaxGlobalVariableBytes : kMaxOtherVariableBytes;
  if (factor != 0 && variable.bytes() > limit / factor) {
    lexer.fail(cite(variable.name) + " is larger than the limit of " + std::to_string(limit) + " bytes");
  }
  variable.length = variable.length.value_or(1) * factor;
}

// Returns whether the first dimension is left open. The length then covers only the others.
bool parse_dimensions(Lexer& lexer, Variable& variable) {
  bool open = false;
  while (lexer.accept("[")) {
    if (variable.space == Space::Reg) lexer.fail("a register cannot be an array");
    const bool empty = !variable.length && lexer.at("]");
    open = open || empty;
    multiply_length(lexer, variable, empty ? 1 : static_cast<std::uint64_t>(parse_integer(lexer)));
    lexer.expect("]");
  }
  return open;
}

void parse_name(Lexer& lexer, Variable& variable) {
  variable.line = lexer.peek().line;
  if (!names_something(lexer.peek())) lexer.fail_expected("a name");
  variable.name = lexer.take().text;
}

void parse_shape_and_value(Lexer& lexer, const Scopes& scopes, Variable& variable) {
  const bool open = parse_dimensions(lexer, variable);
  const std::uint64_t rows = lexer.accept("=") ? parse_initializer(lexer, scopes, variable) : 0;
  if (open) multiply_length(lexer, variable, rows);
  if (variable.initial_bytes.size() > variable.bytes()) {
    lexer.fail("the initialiser of " + cite(variable.name) + " has more values than the variable holds");
  }
}

void parse_numbered(Lexer& lexer, Scopes& scopes, Variable variable, std::vector<Declaration>& declarations) {
  const std::uint32_t count = lexer.expect_u32("a count");
  lexer.expect(">");
  if (variable.space == Space::Reg) {
    declarations.push_back({std::move(variable), count});
    return;
  }
  scopes.charge_expansion(variable.name, count, variable.line);
  for (std::uint32_t number = 0; number < count; ++number) {
    declarations.push_back({variable});
    declarations.back().variable.name += std::to_string(number);
  }
}

void split_registers(std::vector<Variable>& parameters) {
  std::vector<Variable> split;
  for (Variable& parameter : parameters) {
    std::uint32_t copies = 1;
    if (parameter.space == Space::Reg) {
      copies = std::exchange(parameter.vector_width, 1);
      parameter.name.clear();
    }
    for (std::uint32_t component = 0; component < copies; ++component) split.push_back(parameter);
  }
  parameters = std::move(split);
}

void parse_function_directives(Lexer& lexer, Function& function) {
  while (lexer.at(Token::Kind::Dotted)) {
    if (lexer.accept(".noreturn")) {
      function.signature.no_return = true;
      continue;
    }
    // The language of the source has no effect on the code, and a driver before CUDA 13.3 would reject it.
    if (lexer.accept(".language")) {
      for (bool more = true; more; more = lexer.accept(",")) {
        if (!lexer.at(Token::Kind::String) && !lexer.at(Token::Kind::Integer))
          lexer.fail_expected("a language");
        lexer.take();
      }
      continue;
    }
    Directive directive{.name = std::string(lexer.take().text.substr(1))};
    if (directive.name == "pragma") {
      for (const std::string& text : parse_pragma(lexer)) directive.arguments.push_back('"' + text + '"');
    } else {
      for (bool more = lexer.at(Token::Kind::Integer); more; more = lexer.accept(",")) {
        directive.arguments.emplace_back(lexer.expect(Token::Kind::Integer, "a number").text);
      }
    }
    function.directives.push_back(std::move(directive));
  }
}

}  // namespace

Linkage parse_linkage(Lexer& lexer) {
  if (lexer.accept(".visible")) return Linkage::Visible;
  if (lexer.accept(".extern")) return Linkage::Extern;
  if (lexer.accept(".weak")) return Linkage::Weak;
  if (lexer.accept(".common")) return Linkage::Common;
  return Linkage::Internal;
}

std::vector<Declaration> parse_declarations(Lexer& lexer, Scopes& scopes, Linkage linkage) {
  Variable common = parse_specifiers(lexer);
  common.linkage = linkage;
  std::vector<Declaration> declarations;
  for (bool more = true; more; more = lexer.accept(",")) {
    Variable variable = common;
    parse_name(lexer, variable);
    if (lexer.accept("<")) {
      parse_numbered(lexer, scopes, std::move(variable), declarations);
    } else {
      parse_shape_and_value(lexer, scopes, variable);
      declarations.push_back({std::move(variable)});
    }
  }
  lexer.expect(";");
  return declarations;
}

std::vector<Variable> parse_parameters(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.accept("(")) return parameters;
  while (!lexer.accept(")")) {
    if (!parameters.empty() && !lexer.accept(",")) lexer.fail_expected("`,` or `)`");
    if (!lexer.at(".param") && !lexer.at(".reg")) lexer.fail_expected("`.param` or `.reg`");
    Variable& parameter = parameters.emplace_back(parse_specifiers(lexer));
    parse_name(lexer, parameter);
    if (parse_dimensions(lexer, parameter)) parameter.length = 0;
  }
  return parameters;
}

Function parse_function_head(Lexer& lexer, Linkage linkage) {
  Function function{.linkage = linkage, .line = lexer.peek().line};
  function.is_kernel = lexer.take().text == ".entry";
  if (lexer.at(".attribute")) lexer.fail("`.attribute` on a function is not supported");
  if (!function.is_kernel) function.signature.results = parse_parameters(lexer);
  function.name = lexer.expect(Token::Kind::Name, "the function's name").text;
  function.signature.parameters = parse_parameters(lexer);
  parse_function_directives(lexer, function);
  return function;
}

void split_register_parameters(Signature& signature) {
  split_registers(signature.results);
  split_registers(signature.parameters);
}

std::vector<std::string> parse_pragma(Lexer& lexer) {
  std::vector<std::string> strings;
  for (bool more = true; more; more = lexer.accept(",")) {
    const std::string_view text = lexer.expect(Token::Kind::String, "a string").text;
    strings.emplace_back(text.substr(1, text.size() - 2));
  }
  lexer.expect(";");
  return strings;
}

}  // namespace longhaul::ptx::syntax
