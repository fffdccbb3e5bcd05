#include "ptx/body_parser.h"

#include <array>
#include <map>
#include <utility>

#include "ptx/declaration_parser.h"
#include "ptx/expression.h"
#include "ptx/instruction_parser.h"
#include "ptx/labels.h"

namespace longhaul::ptx::syntax {
namespace {

class BodyParser {
 public:
  BodyParser(Lexer& lexer, Scopes& scopes, Function& function, std::vector<Function>& declared)
      : lexer_(lexer),
        scopes_(scopes),
        function_(function),
        declared_functions_(declared),
        instructions_(lexer, scopes, labels_, function.registers) {}

  void parse() {
    scopes_.open();
    declare_parameters();
    if (!lexer_.at("{")) lexer_.fail_expected("`{` or `;`");
    parse_statement();
    while (scopes_.depth() > 1) parse_statement();
    scopes_.close();
    function_.blocks = labels_.cut_into_blocks(std::move(code_));
  }

 private:
  void declare_parameters() {
    Signature& signature = function_.signature;
    for (auto* list : {&signature.results, &signature.parameters}) {
      for (Variable& parameter : *list) {
        const std::string name = parameter.name;
        declare(parameter, std::nullopt);
        if (parameter.space == Space::Reg) instructions_.register_id(scopes_.find(name));
      }
    }
    split_register_parameters(signature);
    RegisterId next = 0;
    for (auto* list : {&signature.results, &signature.parameters}) {
      for (Variable& parameter : *list) {
        if (parameter.space == Space::Reg) parameter.register_id = next++;
      }
    }
  }

  void declare(Variable& variable, std::optional<std::uint32_t> count) {
    const std::string name = variable.name;
    if (name == "_") throw SyntaxError{variable.line, "`_` can stand for a name only in a prototype"};
    if (variable.space != Space::Reg) variable.name = scopes_.mark(name);
    scopes_.declare(name, meaning_of(variable), variable.line, count);
  }

  void parse_statement() {
    if (lexer_.at(Token::Kind::Dotted)) {
      parse_directive();
    } else if (lexer_.at(Token::Kind::Name) && lexer_.peek_second().text == ":") {
      parse_labelled();
    } else if (lexer_.at("{")) {
      check_nesting(lexer_, scopes_.depth());
      lexer_.take();
      scopes_.open();
      labels_.open_scope();
    } else if (lexer_.accept("}")) {
      scopes_.close();
      labels_.close_scope();
    } else if (lexer_.at(Token::Kind::End)) {
      lexer_.fail("the text ends inside " + cite(function_.name) + "; it is cut short or lacks a `}`");
    } else if (!lexer_.accept(";")) {
      code_.push_back(instructions_.parse());
      code_.back().source = source_;
      code_.back().outer_source = outer_source_;
    }
  }

  void parse_directive() {
    const std::uint32_t line = lexer_.peek().line;
    if (lexer_.accept(".loc")) {
      parse_location();
    } else if (lexer_.accept(".loc_intermediate")) {
      parse_position();
    } else if (lexer_.accept(".pragma")) {
      code_.push_back({.opcode = ".pragma", .modifiers = parse_pragma(lexer_), .line = line});
    } else {
      parse_declaration(parse_linkage(lexer_));
    }
  }

  void parse_declaration(Linkage linkage) {
    if (lexer_.at(".func")) {
      declared_functions_.push_back(parse_function_head(lexer_, linkage));
      scopes_.declare_function(declared_functions_.back().name);
      lexer_.expect(";");
      return;
    }
    for (Declaration& declaration : parse_declarations(lexer_, scopes_, linkage)) {
      declare(declaration.variable, declaration.count);
      if (declaration.variable.space != Space::Reg)
        function_.variables.push_back(std::move(declaration.variable));
    }
  }

  SourceLocation parse_position() {
    SourceLocation position;
    position.file = lexer_.expect_u32("a file number");
    position.line = lexer_.expect_u32("a line number");
    position.column = lexer_.expect_u32("a column number");
    return position.line == 0 ? SourceLocation{} : position;
  }

  void parse_location() {
    source_ = parse_position();
    outer_source_ = {};
    while (lexer_.accept(",")) {
      if (lexer_.accept("inlined_at")) {
        const SourceLocation call = parse_position();
        const auto outer = outer_sources_.find({call.file, call.line, call.column});
        outer_source_ = outer == outer_sources_.end() ? call : outer->second;
        if (outer_source_.file == source_.file) outer_source_ = {};
        continue;
      }
      lexer_.expect("function_name");
      if (!lexer_.accept(".debug_str")) lexer_.expect(Token::Kind::Name, "a label");
      parse_offset(lexer_);
    }
    if (outer_source_.line != 0) outer_sources_[{source_.file, source_.line, source_.column}] = outer_source_;
  }

  void parse_labelled() {
    const Token name = lexer_.take();
    lexer_.take();
    if (lexer_.accept(".callprototype")) {
      scopes_.declare(std::string(name.text), parse_prototype(), name.line);
    } else if (lexer_.accept(".calltargets")) {
      scopes_.declare(std::string(name.text), parse_call_targets(), name.line);
    } else if (lexer_.accept(".branchtargets")) {
      scopes_.declare(std::string(name.text), parse_branch_targets(), name.line);
    } else {
      labels_.define(name, code_.size());
    }
  }

  Meaning parse_prototype() {
    Signature signature;
    signature.results = parse_parameters(lexer_);
    lexer_.expect(Token::Kind::Name, "`_`");
    signature.parameters = parse_parameters(lexer_);
    signature.no_return = lexer_.accept(".noreturn");
    while (lexer_.at(".abi_preserve") || lexer_.at(".abi_preserve_control")) {
      signature.convention.append(" ").append(lexer_.take().text);
      signature.convention.append(" ").append(lexer_.expect(Token::Kind::Integer, "a number").text);
    }
    lexer_.expect(";");
    split_register_parameters(signature);
    function_.prototypes.push_back(std::move(signature));
    return {.kind = Meaning::Kind::Prototype,
            .prototype = static_cast<std::uint32_t>(function_.prototypes.size() - 1)};
  }

  Meaning parse_call_targets() {
    Meaning list{.kind = Meaning::Kind::CallTargets};
    for (bool more = true; more; more = lexer_.accept(",")) {
      if (!scopes_.is_function(lexer_.peek().text)) lexer_.fail_expected("a function declared earlier");
      list.targets.push_back({.kind = Operand::Kind::Symbol, .name = std::string(lexer_.take().text)});
    }
    lexer_.expect(";");
    return list;
  }

  Meaning parse_branch_targets() {
    Meaning list{.kind = Meaning::Kind::BranchTargets};
    for (bool more = true; more; more = lexer_.accept(",")) {
      const Token label = lexer_.expect(Token::Kind::Name, "a label");
      if (!lexer_.accept("<")) {
        list.targets.push_back(labels_.use(label.text, label.line));
        continue;
      }
      const std::uint32_t count = lexer_.expect_u32("a count");
      if (count == 0) lexer_.fail("a list of branch targets cannot be empty");
      lexer_.expect(">");
      scopes_.charge_expansion(label.text, count, label.line);
      for (std::uint32_t number = 0; number < count; ++number) {
        list.targets.push_back(labels_.use(std::string(label.text) + std::to_string(number), label.line));
      }
    }
    lexer_.expect(";");
    return list;
  }

  Lexer& lexer_;
  Scopes& scopes_;
  Function& function_;
  std::vector<Function>& declared_functions_;
  Labels labels_;
  InstructionParser instructions_;
  std::vector<Instruction> code_;
  SourceLocation source_;
  SourceLocation outer_source_;
  std::map<std::array<std::uint32_t, 3>, SourceLocation> outer_sources_;
};

}  // namespace

void parse_body(Lexer& lexer, Scopes& scopes, Function& function, std::vector<Function>& declared) {
  BodyParser(lexer, scopes, function, declared).parse();
}

}  // namespace longhaul::ptx::syntax
