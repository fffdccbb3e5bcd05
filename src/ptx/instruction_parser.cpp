#include "ptx/instruction_parser.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ptx/expression.h"

namespace longhaul::ptx::syntax {
namespace {

using OperandKind = Operand::Kind;

bool is_special_register(std::string_view name) {
  // clang-format off
  constexpr auto kNames = std::to_array<std::string_view>({
      "%tid", "%ntid", "%ctaid", "%nctaid", "%laneid", "%warpid", "%nwarpid", "%smid", "%nsmid", "%gridid",
      "%clusterid", "%nclusterid", "%cluster_ctaid", "%cluster_nctaid", "%cluster_ctarank", "%cluster_nctarank",
      "%is_explicit_cluster", "%lanemask_eq", "%lanemask_le", "%lanemask_lt", "%lanemask_ge", "%lanemask_gt",
      "%clock", "%clock_hi", "%clock64", "%globaltimer", "%globaltimer_lo", "%globaltimer_hi",
      "%total_smem_size", "%aggr_smem_size", "%dynamic_smem_size", "%current_graph_exec",
      "%reserved_smem_offset_begin", "%reserved_smem_offset_end", "%reserved_smem_offset_cap",
      "%reserved_smem_offset_0", "%reserved_smem_offset_1", "%perctamemoryoffset", "%perctamemorysize",
      "%locality_domain_id", "%locality_domain_supplemental_sm"});
  // clang-format on
  if (std::find(kNames.begin(), kNames.end(), name) != kNames.end()) return true;
  for (int number = 0; number < 32; ++number) {
    const std::string digits = std::to_string(number);
    if (name == "%envreg" + digits) return true;
    if (number < 8 && (name == "%pm" + digits || name == "%pm" + digits + "_64")) return true;
  }
  return false;
}

// Of `.x` to `.w`, or `.r` to `.a`.
std::optional<std::uint32_t> component_index(std::string_view dotted) {
  const std::size_t index = std::string_view("xyzwrgba").find(dotted[1]);
  if (dotted.size() != 2 || index == std::string_view::npos) return std::nullopt;
  return static_cast<std::uint32_t>(index % 4);
}

// The byte and half-word selectors of the video instructions: `.b0`, `.h1`, `.b3210`.
bool is_selector(std::string_view dotted) {
  return dotted.size() > 2 && (dotted[1] == 'b' || dotted[1] == 'h') &&
         dotted.find_first_not_of("01234567", 2) == std::string_view::npos;
}

Operand enclose(OperandKind kind, Operand first) {
  Operand outer{.kind = kind};
  outer.elements.push_back(std::move(first));
  return outer;
}

// Triton writes `ld.global.b32 {%r1}, [%rd1]`. Elsewhere, as in `mma` and `tex`, such braces are required.
void unwrap_single_elements(Instruction& instruction) {
  const std::string_view opcode = instruction.opcode;
  if (opcode != "ld" && opcode != "st" && opcode != "atom" && opcode != "red") return;
  for (Operand& operand : instruction.operands) {
    if (operand.is(OperandKind::Vector) && operand.elements.size() == 1)
      operand = Operand(operand.elements[0]);
  }
}

}  // namespace

Instruction InstructionParser::parse() {
  Instruction instruction;
  instruction.line = lexer_.peek().line;
  if (lexer_.accept("@")) instruction.guard = parse_guard();
  const char first = lexer_.at(Token::Kind::Name) ? lexer_.peek().text[0] : '\0';
  if (first != '_' && (first < 'a' || first > 'z')) lexer_.fail_expected("an instruction");
  instruction.opcode = lexer_.take().text;
  if (lexer_.at(Token::Kind::Dotted)) instruction.modifiers.reserve(2);
  while (lexer_.at(Token::Kind::Dotted)) instruction.modifiers.emplace_back(lexer_.take().text.substr(1));
  parse_operands(instruction);
  unwrap_single_elements(instruction);
  if (!lexer_.at(";")) {
    // A forgotten semicolon is noticed on the next line, but belongs to this one.
    throw SyntaxError{instruction.line,
                      "expected `,` or `;` in this " + cite(instruction.opcode) + ", found " +
                          (lexer_.at(Token::Kind::End) ? "the end of the text" : cite(lexer_.peek().text)),
                      lexer_.peek().line > instruction.line && lexer_.at(Token::Kind::Name)};
  }
  lexer_.take();
  return instruction;
}

RegisterId InstructionParser::register_id(const Scopes::Found& found) {
  const auto [entry, is_new] =
      register_ids_.try_emplace(found.register_key, static_cast<RegisterId>(registers_.size()));
  if (is_new) registers_.insert(registers_.end(), found.meaning->vector_width, found.meaning->type);
  return entry->second;
}

Guard InstructionParser::parse_guard() {
  const bool negated = lexer_.accept("!");
  const Token name = lexer_.peek();
  const Operand predicate = parse_named();
  if (!predicate.is(OperandKind::Register) || registers_[predicate.id] != Type::Pred) {
    throw SyntaxError{name.line, "the guard " + cite(name.text) + " is not a predicate register"};
  }
  return {predicate.id, negated};
}

void InstructionParser::parse_operands(Instruction& instruction) {
  const std::string_view opcode = instruction.opcode;
  std::vector<Operand>& operands = instruction.operands;
  if (opcode == "call") {
    parse_call(instruction);
  } else if (opcode == "bra") {
    operands.push_back(labels_.use(lexer_.expect(Token::Kind::Name, "a label").text, instruction.line));
  } else if (opcode == "brx") {
    operands.push_back(parse_scalar());
    lexer_.expect(",");
    operands.push_back(parse_branch_targets());
  } else if (!lexer_.at(";")) {
    operands.reserve(3);
    for (bool more = true; more; more = lexer_.accept(",")) operands.push_back(parse_operand(opcode));
  }
}

void InstructionParser::parse_call(Instruction& instruction) {
  Operand results{.kind = OperandKind::List};
  if (lexer_.at("(")) {
    results = parse_call_list();
    lexer_.expect(",");
  }
  const Token name = lexer_.peek();
  const Meaning* meaning = scopes_.find(name.text).meaning;
  Operand callee = parse_named();
  const bool indirect = callee.is(OperandKind::Register);
  if (!indirect && (meaning == nullptr || meaning->kind != Meaning::Kind::Function)) {
    throw SyntaxError{name.line, cite(name.text) + " is not a function"};
  }
  Operand arguments{.kind = OperandKind::List};
  if (lexer_.at(",") && lexer_.peek_second().text == "(") {
    lexer_.take();
    arguments = parse_call_list();
  }
  instruction.operands.push_back(std::move(results));
  instruction.operands.push_back(std::move(callee));
  instruction.operands.push_back(std::move(arguments));
  if (!indirect) return;
  if (!lexer_.accept(",")) lexer_.fail_expected("the prototype or the targets of this indirect call");
  instruction.operands.push_back(parse_call_targets());
}

// A vector in a register is passed as its components, to match split_register_parameters().
Operand InstructionParser::parse_call_list() {
  Operand list{.kind = OperandKind::List};
  lexer_.expect("(");
  while (!lexer_.accept(")")) {
    if (!list.elements.empty() && !lexer_.accept(",")) lexer_.fail_expected("`,` or `)`");
    Operand item = parse_vector_or_scalar();
    if (item.is(OperandKind::Vector)) {
      list.elements.insert(list.elements.end(), item.elements.begin(), item.elements.end());
    } else {
      list.elements.push_back(std::move(item));
    }
  }
  return list;
}

Operand InstructionParser::parse_call_targets() {
  const Token name = lexer_.expect(Token::Kind::Name, "a prototype or a list of targets");
  const Meaning* meaning = scopes_.find(name.text).meaning;
  if (meaning != nullptr && meaning->kind == Meaning::Kind::Prototype) {
    return {.kind = OperandKind::Integer, .value = meaning->prototype};
  }
  const auto is_function = [&](const Operand& target) { return scopes_.is_function(target.name); };
  if (meaning == nullptr || meaning->targets.empty() ||
      !std::all_of(meaning->targets.begin(), meaning->targets.end(), is_function)) {
    throw SyntaxError{name.line, cite(name.text) + " is not a .callprototype, .calltargets or call table"};
  }
  return copy_targets(*meaning, name);
}

Operand InstructionParser::parse_branch_targets() {
  const Token name = lexer_.expect(Token::Kind::Name, "a list of targets");
  const Meaning* meaning = scopes_.find(name.text).meaning;
  if (meaning == nullptr || meaning->kind != Meaning::Kind::BranchTargets) {
    throw SyntaxError{name.line, cite(name.text) + " is not a .branchtargets list declared earlier"};
  }
  return copy_targets(*meaning, name);
}

Operand InstructionParser::copy_targets(const Meaning& meaning, const Token& name) {
  for (const Operand& target : meaning.targets) scopes_.charge_expansion(target.name, 1, name.line);
  return {.kind = OperandKind::List, .elements = meaning.targets};
}

Operand InstructionParser::parse_operand(std::string_view opcode) {
  if (lexer_.at("[")) return parse_address();
  if (lexer_.at(Token::Kind::Name) && lexer_.peek_second().text == "[") return parse_array_element(opcode);
  Operand operand = parse_vector_or_scalar();
  if (!lexer_.accept("|")) return operand;
  Operand pair = enclose(OperandKind::Pair, std::move(operand));
  pair.elements.push_back(parse_scalar());
  return pair;
}

Operand InstructionParser::parse_address() {
  lexer_.expect("[");
  Operand address =
      enclose(OperandKind::Address, names_something(lexer_.peek()) ? parse_named() : parse_scalar());
  address.value = parse_offset(lexer_);
  while (lexer_.accept(",")) address.elements.push_back(parse_vector_or_scalar());
  lexer_.expect("]");
  if (lexer_.accept(".unified")) address.name = "unified";
  return address;
}

Operand InstructionParser::parse_vector_or_scalar() {
  if (!lexer_.accept("{")) return parse_scalar();
  Operand vector{.kind = OperandKind::Vector};
  for (bool more = true; more; more = lexer_.accept(",")) {
    vector.elements.push_back(parse_scalar());
    if (vector.elements.back().is(OperandKind::Vector)) lexer_.fail("a vector cannot hold a vector");
  }
  lexer_.expect("}");
  return vector;
}

Operand InstructionParser::parse_scalar() {
  const bool negated = (lexer_.at("!") || lexer_.at("-")) && names_something(lexer_.peek_second());
  if (negated) lexer_.take();
  if (!names_something(lexer_.peek())) {
    const Constant constant = parse_constant(lexer_);
    const bool single = constant.kind == Constant::Kind::Float32;
    const OperandKind real_kind = single ? OperandKind::Float32 : OperandKind::Float64;
    return {.kind = constant.is_integer() ? OperandKind::Integer : real_kind,
            .value = static_cast<std::int64_t>(constant.bits)};
  }
  Operand operand = parse_named();
  if (negated && !operand.is(OperandKind::Register)) lexer_.fail("only a register can be negated");
  operand.negated = negated;
  if (operand.is(OperandKind::Symbol)) {
    operand.value = parse_offset(lexer_);
  } else if (lexer_.at("+") && parse_offset(lexer_) != 0) {
    lexer_.fail("a register plus a constant is supported only inside `[ ]`; use an `add` instruction");
  }
  return operand;
}

Operand InstructionParser::parse_named() {
  const Token name = lexer_.expect(Token::Kind::Name, "a name");
  if (name.text == "_") return {.kind = OperandKind::Sink};
  const Scopes::Found found = scopes_.find(name.text);
  if (found.meaning == nullptr) return parse_special(name);
  if (found.meaning->kind == Meaning::Kind::Register) return parse_register(found);
  if (found.meaning->kind == Meaning::Kind::Unreadable) {
    throw SyntaxError{name.line,
                      "the declaration of " + cite(name.text) + " has a form that is not supported"};
  }
  if (found.meaning->symbol.empty()) {
    throw SyntaxError{name.line, cite(name.text) + " is a label, which cannot be used here"};
  }
  return {.kind = OperandKind::Symbol, .name = found.meaning->symbol};
}

Operand InstructionParser::parse_register(const Scopes::Found& found) {
  Operand operand{.kind = OperandKind::Register, .id = register_id(found)};
  const std::uint32_t width = found.meaning->vector_width;
  if (width > 1 && !lexer_.at(Token::Kind::Dotted)) {
    Operand vector{.kind = OperandKind::Vector};
    for (std::uint32_t component = 0; component < width; ++component, ++operand.id) {
      vector.elements.push_back(operand);
    }
    return vector;
  }
  if (width > 1) {
    const std::uint32_t component = component_index(lexer_.peek().text).value_or(width);
    if (component >= width) lexer_.fail("this vector has no component " + cite(lexer_.peek().text));
    lexer_.take();
    operand.id += component;
  }
  if (lexer_.at(Token::Kind::Dotted) && is_selector(lexer_.peek().text)) {
    operand.name = lexer_.take().text.substr(1);
  }
  return operand;
}

Operand InstructionParser::parse_special(const Token& name) {
  if (!is_special_register(name.text)) {
    const std::string what = name.text[0] == '%' ? "the register " : "the name ";
    throw SyntaxError{name.line, what + cite(name.text) + " is not declared"};
  }
  Operand operand{.kind = OperandKind::Special, .name = std::string(name.text)};
  if (!lexer_.at(Token::Kind::Dotted)) return operand;
  const auto component = component_index(lexer_.peek().text);
  if (!component) lexer_.fail_expected("`.x`, `.y` or `.z`");
  lexer_.take();
  operand.name += {'.', std::string_view("xyzw")[*component]};
  return operand;
}

// `name[4]` is an element's address to an instruction that works on addresses, and else the element.
Operand InstructionParser::parse_array_element(std::string_view opcode) {
  const Meaning* array = scopes_.find(lexer_.peek().text).meaning;
  Operand symbol = parse_named();
  if (array == nullptr || array->kind != Meaning::Kind::Variable || !symbol.is(OperandKind::Symbol)) {
    lexer_.fail("only a variable can be indexed");
  }
  lexer_.expect("[");
  if (names_something(lexer_.peek())) {
    lexer_.fail("an array index in a register is not supported; compute the address and use `[ ]`");
  }
  const auto offset =
      static_cast<std::int64_t>(static_cast<std::uint64_t>(parse_integer(lexer_)) * size_of(array->type));
  lexer_.expect("]");
  const bool takes_address = opcode == "mov" || opcode == "cvta" || opcode == "mapa" ||
                             opcode == "getctarank" || opcode == "isspacep";
  Operand operand = takes_address ? std::move(symbol) : enclose(OperandKind::Address, std::move(symbol));
  operand.value = offset;
  return operand;
}

}  // namespace longhaul::ptx::syntax
