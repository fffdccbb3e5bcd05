#include "ptx/parser.h"

#include <charconv>
#include <optional>
#include <unordered_map>
#include <utility>

#include "ptx/body_parser.h"
#include "ptx/declaration_parser.h"
#include "ptx/lexer.h"
#include "ptx/limits.h"
#include "ptx/scopes.h"
#include "ptx/string_literal.h"
#include "ptx/symbols.h"
#include "ptx/unreadable.h"

namespace longhaul::ptx {
namespace syntax {
namespace {

std::uint32_t parse_version(Lexer& lexer) {
  if (!lexer.accept(".version")) lexer.fail_expected("`.version`, with which PTX begins");
  const std::string_view text = lexer.peek().text;
  const std::size_t dot = text.find('.');
  if (!lexer.at(Token::Kind::Float64) || dot > 2 || dot + 2 != text.size()) {
    lexer.fail_expected("a version such as 8.0");
  }
  lexer.take();
  std::uint32_t major = 0;
  std::from_chars(text.data(), text.data() + text.size(), major);
  return major * 10 + static_cast<std::uint32_t>(text.back() - '0');
}

void parse_target(Lexer& lexer, Module& module) {
  lexer.expect(".target");
  for (bool more = true; more; more = lexer.accept(",")) {
    const std::string_view name = lexer.expect(Token::Kind::Name, "a target such as sm_90").text;
    if (name.starts_with("sm_") || name.starts_with("compute_")) {
      module.target = name;
    } else {
      module.target_options.emplace_back(name);
    }
  }
  if (module.sm() == 0) lexer.fail("`.target` names no architecture such as sm_90");
}

Module parse_preamble(Lexer& lexer) {
  Module module;
  module.version = parse_version(lexer);
  parse_target(lexer, module);
  return module;
}

void skip_section(Lexer& lexer) {
  if (!lexer.at(Token::Kind::Dotted) && !lexer.at(Token::Kind::Name)) lexer.fail_expected("a section's name");
  while (lexer.at(Token::Kind::Dotted) || lexer.at(Token::Kind::Name)) lexer.take();
  lexer.expect("{");
  while (!lexer.accept("}")) {
    if (lexer.at(Token::Kind::End)) lexer.fail_expected("`}` to close the section");
    lexer.take();
  }
}

// The printer must put them there, and reading its text should give the same module.
void put_declarations_first(std::vector<Function>& functions) {
  std::vector<Function> ordered;
  std::vector<Function> defined;
  for (Function& function : functions)
    (function.is_defined() ? defined : ordered).push_back(std::move(function));
  for (Function& function : defined) ordered.push_back(std::move(function));
  functions = std::move(ordered);
}

class ModuleParser {
 public:
  explicit ModuleParser(std::string_view text) : lexer_(text), module_(parse_preamble(lexer_)) {}

  Module parse() {
    while (!lexer_.at(Token::Kind::End)) parse_statement();
    drop_superseded(module_.variables);
    drop_superseded(module_.functions);
    put_declarations_first(module_.functions);
    const NameMap aliases = remove_aliases();
    const NameSet names = module_level_names(module_);
    redirect_uses(module_, aliases);
    for (Function& function : module_.functions) rename_own_variables(function, names);
    return std::move(module_);
  }

 private:
  struct Place {
    bool is_function = false;
    bool is_definition = false;
    std::size_t index = 0;
  };

  void parse_statement() {
    if (lexer_.accept(".address_size")) {
      if (!lexer_.at("32") && !lexer_.at("64")) lexer_.fail_expected("32 or 64");
      module_.address_size = lexer_.expect_u32("32 or 64");
    } else if (lexer_.accept(".file")) {
      parse_file();
    } else if (lexer_.accept(".section")) {
      skip_section(lexer_);
    } else if (lexer_.accept(".pragma")) {
      for (std::string& text : parse_pragma(lexer_)) module_.pragmas.push_back(std::move(text));
    } else if (lexer_.accept(".alias")) {
      parse_alias();
    } else if (lexer_.at(".nv_intermediate_source_section")) {
      const Token first = lexer_.peek();
      skip_statement(lexer_, scopes_, first, {first.line, "this section is never closed"});
    } else if (!lexer_.accept(";")) {
      parse_or_skip_declaration();
    }
  }

  void parse_or_skip_declaration() {
    const Token first = lexer_.peek();
    if (!first.is(Token::Kind::Dotted)) lexer_.fail_expected("a declaration");
    std::optional<Function> function;
    std::vector<Function> declared_inside;
    std::vector<Declaration> variables;
    try {
      const Linkage linkage = parse_linkage(lexer_);
      if (lexer_.at(".entry") || lexer_.at(".func")) {
        function = parse_function(linkage, declared_inside);
      } else {
        variables = parse_variables(linkage);
      }
    } catch (const SyntaxError& error) {
      if (error.is_mistake) throw;
      while (scopes_.depth() > 0) scopes_.close();
      add_unreadable(skip_statement(lexer_, scopes_, first, error));
    }
    for (Declaration& declaration : variables) add_variable(std::move(declaration.variable));
    if (function && !function->is_defined()) return add_declaration(std::move(*function));
    if (function) add_definition(std::move(*function));
    for (Function& declared : declared_inside) add_declaration(std::move(declared));
  }

  void add_unreadable(SkippedStatement skipped) {
    Function& function = skipped.function;
    if (function.unreadable->before_name.empty()) {
      if (!function.name.empty())
        scopes_.declare_in_module(function.name, {.kind = Meaning::Kind::Unreadable});
      function.name = "$unreadable" + std::to_string(module_.functions.size());
      module_.functions.push_back(std::move(function));
    } else if (skipped.has_body) {
      add_definition(std::move(function));
    } else {
      add_declaration(std::move(function));
    }
  }

  void parse_file() {
    SourceFile file{.index = lexer_.expect_u32("a file number")};
    file.path = decode_string(lexer_.expect(Token::Kind::String, "a path").text);
    // LLVM may write the folder and the file's name apart.
    if (lexer_.at(Token::Kind::String)) file.path += '/' + decode_string(lexer_.take().text);
    while (lexer_.accept(",")) lexer_.expect(Token::Kind::Integer, "a timestamp or a size");
    module_.files.push_back(std::move(file));
  }

  void parse_alias() {
    const Token alias = lexer_.expect(Token::Kind::Name, "a function");
    lexer_.expect(",");
    aliases_.emplace_back(alias, lexer_.expect(Token::Kind::Name, "a function"));
    lexer_.expect(";");
  }

  std::vector<Declaration> parse_variables(Linkage linkage) {
    std::vector<Declaration> declarations = parse_declarations(lexer_, scopes_, linkage);
    for (const auto& [variable, count] : declarations) {
      if (variable.space == Space::Reg) {
        throw SyntaxError{variable.line, "the register " + cite(variable.name) + " is outside any function"};
      }
    }
    return declarations;
  }

  Function parse_function(Linkage linkage, std::vector<Function>& declared_inside) {
    Function function = parse_function_head(lexer_, linkage);
    if (lexer_.accept(";")) return function;
    if (!lexer_.at("{")) lexer_.fail_expected("`{` or `;`");
    scopes_.declare_function(function.name);
    parse_body(lexer_, scopes_, function, declared_inside);
    return function;
  }

  void add_variable(Variable variable) {
    const Place place{false, variable.linkage != Linkage::Extern, module_.variables.size()};
    if (!record(variable.name, variable.line, place)) return;
    scopes_.declare_in_module(variable.name, meaning_of(variable));
    module_.variables.push_back(std::move(variable));
  }

  void add_definition(Function function) {
    record(function.name, function.line, {true, true, module_.functions.size()});
    scopes_.declare_function(function.name);
    module_.functions.push_back(std::move(function));
  }

  void add_declaration(Function function) {
    if (!record(function.name, function.line, {true, false, module_.functions.size()})) return;
    scopes_.declare_function(function.name);
    split_register_parameters(function.signature);
    module_.functions.push_back(std::move(function));
  }

  // Returns false for a declaration that adds nothing.
  bool record(const std::string& name, std::uint32_t line, Place place) {
    if (name == "_" || name == "WARP_SZ") throw SyntaxError{line, cite(name) + " cannot be declared"};
    const auto [entry, is_new] = places_.try_emplace(name, place);
    if (is_new) return true;
    Place& earlier = entry->second;
    if (earlier.is_function != place.is_function || (earlier.is_definition && place.is_definition)) {
      throw SyntaxError{line, cite(name) + " is defined twice"};
    }
    if (!place.is_definition) return false;
    (place.is_function ? module_.functions[earlier.index].name : module_.variables[earlier.index].name)
        .clear();
    earlier = place;
    return true;
  }

  // record() leaves a declaration nameless once its definition has come.
  template <class Item>
  static void drop_superseded(std::vector<Item>& items) {
    std::erase_if(items, [](const Item& item) { return item.name.empty(); });
  }

  NameMap remove_aliases() {
    const auto check = [&](const Token& name, bool defined, std::string_view what) {
      const auto found = places_.find(std::string(name.text));
      if (found == places_.end() || !found->second.is_function || found->second.is_definition != defined) {
        throw SyntaxError{name.line, "in `.alias`, " + cite(name.text) + " must be " + std::string(what)};
      }
    };
    NameMap new_names;
    for (const auto& [alias, target] : aliases_) {
      check(alias, false, "a function with no body");
      check(target, true, "a function with a body");
      new_names[std::string(alias.text)] = target.text;
    }
    std::erase_if(module_.functions,
                  [&](const Function& function) { return new_names.contains(function.name); });
    return new_names;
  }

  Lexer lexer_;
  Module module_;
  Scopes scopes_;
  std::unordered_map<std::string, Place> places_;
  std::vector<std::pair<Token, Token>> aliases_;
};

template <class Reader>
auto read_text(std::string_view text, const Reader& reader) -> Result<decltype(reader(text))> {
  if (text.size() > kMaxTextBytes) {
    return fail("line 1: the PTX is {} bytes, over the limit of {}; split the module", text.size(),
                kMaxTextBytes);
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return fail("line 1: the text is in UTF-16 or UTF-32; save it as UTF-8");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  while (text.ends_with('\0')) text.remove_suffix(1);
  try {
    return reader(text);
  } catch (const SyntaxError& error) {
    return fail("line {}: {}", error.line, error.message);
  }
}

}  // namespace
}  // namespace syntax

Result<Module> parse(std::string_view text) {
  Result<Module> module = parse_for_linking(text);
  if (!module) return module;
  const Unreadable* first = nullptr;
  for (const Function& function : module->functions) {
    if (function.is_defined() && !function.unreadable) return module;
    if (first == nullptr && function.unreadable) first = &*function.unreadable;
  }
  if (first != nullptr) return fail("line {}: {}", first->line, first->error);
  return module;
}

Result<Module> parse_for_linking(std::string_view text) {
  return syntax::read_text(text,
                           [](std::string_view source) { return syntax::ModuleParser(source).parse(); });
}

Result<Module> parse_header(std::string_view text) {
  return syntax::read_text(text, [](std::string_view source) {
    syntax::Lexer lexer(source);
    return syntax::parse_preamble(lexer);
  });
}

Result<void> set_version(std::string& text, std::uint32_t version) {
  const auto number = syntax::read_text(text, [](std::string_view source) {
    syntax::Lexer lexer(source);
    lexer.expect(".version");
    return lexer.expect(syntax::Token::Kind::Float64, "a version such as 8.0").text;
  });
  return number.map([&](std::string_view old) {
    text.replace(static_cast<std::size_t>(old.data() - text.data()), old.size(),
                 fmt::format("{}.{}", version / 10, version % 10));
  });
}

Result<void> set_target(std::string& text, std::uint32_t sm) {
  const auto name = syntax::read_text(text, [](std::string_view source) {
    syntax::Lexer lexer(source);
    lexer.expect(".version");
    lexer.expect(syntax::Token::Kind::Float64, "a version such as 8.0");
    lexer.expect(".target");
    while (true) {
      const std::string_view word = lexer.expect(syntax::Token::Kind::Name, "a target such as sm_90").text;
      if (word.starts_with("sm_") || word.starts_with("compute_")) return word;
      lexer.expect(",");
    }
  });
  return name.map([&](std::string_view old) {
    text.replace(static_cast<std::size_t>(old.data() - text.data()), old.size(), fmt::format("sm_{}", sm));
  });
}

}  // namespace longhaul::ptx
